"""Roll calls of one Envoy's threads.

Envoy acknowledges a resource once it has queued the change for its threads, not once they have made it. A thread
works through its queue in order, so one that has answered a roll call made after the acknowledgement has made the
change. It may have written that answer just before, so it is the next answer that shows what the change left.
An answer also says which copies its requests hold, and what traffic it saw. No single request costs the scheduler.
"""

import asyncio
import secrets
import time
from collections import defaultdict

from roost_proto.xds import gateway_pb2
from roost_scheduler.core.routes import Traffic
from roost_scheduler.routing.signal import Signal

COUNT_SECONDS = 0.02


class Threads:
    def __init__(self) -> None:
        # An answer that was meant for an earlier stream or scheduler must not count.
        self._number = 1 + secrets.randbits(48)
        self._called, self._answered = Signal(), Signal()
        self._count = 0
        self._present: set[int] = set()
        self._held: dict[int, frozenset[str]] = {}
        self._traffic = defaultdict[tuple[str, int], tuple[int, int, int]](lambda: (0, 0, 0))
        self._traffic_since = time.monotonic()

    async def call_roll(self) -> None:
        # Just after Envoy starts, a thread may answer before it has learnt how many there are.
        while not self._count:
            self.dismiss()
            await asyncio.sleep(COUNT_SECONDS)
        self.dismiss()
        await self._answered.until(lambda: self._count <= len(self._present))

    def dismiss(self) -> None:
        """Ends the calls that the threads have open, so that they call again."""
        self._number += 1
        self._present.clear()
        self._called.notify()

    async def attend(self, report: gateway_pb2.ThreadReport) -> gateway_pb2.RollCall:
        self._count = report.threads or self._count
        # Any other report covers a time when no scheduler listened, and would read as a burst of load.
        if report.thread in self._held:
            self._add_traffic(report)
        self._held[report.thread] = frozenset(report.held)
        if report.roll_call == self._number:
            self._present.add(report.thread)
            self._answered.notify()
            await self._called.until(lambda: report.roll_call != self._number)
        return gateway_pb2.RollCall(number=self._number)

    def held(self) -> frozenset[str]:
        return frozenset[str]().union(*self._held.values())

    def take_traffic(self) -> tuple[Traffic, ...]:
        now = time.monotonic()
        milliseconds, self._traffic_since = (now - self._traffic_since) * 1000, now
        traffic = tuple(
            Traffic(model, version, answered, failed, busy / milliseconds)
            for (model, version), (answered, failed, busy) in self._traffic.items()
        )
        self._traffic.clear()
        return traffic

    def _add_traffic(self, report: gateway_pb2.ThreadReport) -> None:
        for seen in report.traffic:
            key = seen.model, seen.version
            answered, failed, busy = self._traffic[key]
            self._traffic[key] = answered + seen.answered, failed + seen.failed, busy + seen.busy_milliseconds
