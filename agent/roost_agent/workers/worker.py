"""One worker, as its agent sees it: a folder, and two pipes to its guard."""

import asyncio
import contextlib
import math
import os
from collections.abc import Callable
from typing import Self

from google.protobuf.message import DecodeError

from roost_agent.workers import remains
from roost_agent.workers.environment import plan_for
from roost_agent.workers.guard.folder import Ending, WorkerFolder, lost
from roost_agent.workers.launcher import Launcher
from roost_agent.workers.ports import claim_port
from roost_proto import link_pb2


class Worker:
    def __init__(self, folder: WorkerFolder, start: link_pb2.WorkerStart) -> None:
        self.folder, self.start = folder, start
        self.ending: Ending | None = None
        self._port = 0
        self._pulse: int | None = None
        self._queue_read_at: int | None = None

    @classmethod
    def recover(cls, folder: WorkerFolder) -> Self | None:
        """None for a folder that is half made or half removed."""
        try:
            worker = cls(folder, link_pb2.WorkerStart.FromString(folder.start.read_bytes()))
            worker._port = int(folder.read_plan().variables["MASTER_PORT"])
            worker._pulse = os.open(folder.pulse, os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, ValueError, DecodeError):
            return None
        if str(worker.start.worker) != folder.path.name:
            os.close(worker._pulse)
            return None
        worker.fresh_queue()  # Nobody knows how old that one is.
        return worker

    def launch(self, launcher: Launcher, devices: tuple[str, ...]) -> None:
        """The pipes are open from before the guard exists, so at no moment can a worker that may run look ended."""
        with contextlib.ExitStack() as stack:
            claim = None if self.start.master_port else stack.enter_context(claim_port())
            self._port = claim.getsockname()[1] if claim else self.start.master_port
            self.folder.create(plan_for(self.start, self.folder, self._port, devices), self.start.SerializeToString())
            self._queue_read_at = self.folder.queue.stat().st_mtime_ns
            self._pulse = os.open(self.folder.pulse, os.O_RDONLY | os.O_NONBLOCK)
            orders = stack.enter_context(self.folder.orders.open("r+b", buffering=0))
            pulse = stack.enter_context(self.folder.pulse.open("wb", buffering=0))
            launcher.launch(self.start.worker, [each.fileno() for each in (orders, pulse, claim) if each])

    async def watch(self, on_start: Callable[[], None]) -> None:
        """Returns with `ending` set, once no process of the worker is left."""
        if self._pulse is not None:
            try:
                await _outlast_guard(self._pulse, on_start)
            finally:
                os.close(self._pulse)
                self._pulse = None
        if ending := self.ending or self.folder.read_ending():
            self.ending = ending
        else:
            await asyncio.to_thread(remains.kill_strays, self.folder)
            self.ending = lost("its guard was killed, or its machine restarted")

    def tell(self, order: bytes) -> None:
        with contextlib.suppress(OSError):  # Its guard has ended.
            pipe = os.open(self.folder.orders, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, order)
            finally:
                os.close(pipe)

    def fresh_queue(self) -> float | None:
        """The level that it has reported since the last call."""
        with contextlib.suppress(OSError, ValueError):
            if (written_at := self.folder.queue.stat().st_mtime_ns) != self._queue_read_at:
                with self.folder.queue.open("rb") as file:
                    level = float(file.readline(64))
                self._queue_read_at = written_at
                return level if 0 <= level < math.inf else None
        return None

    def report(self, queue: float | None = None) -> link_pb2.WorkerReport:
        ending = self.ending._asdict() if self.ending else {}
        return link_pb2.WorkerReport(worker=self.start.worker, master_port=self._port, queue=queue, **ending)


async def _outlast_guard(pulse: int, on_start: Callable[[], None]) -> None:
    loop, stirred = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pulse, stirred.set)
    try:
        while True:
            try:
                if not os.read(pulse, 1):
                    return
                on_start()
            except BlockingIOError:
                stirred.clear()
                await stirred.wait()
    finally:
        loop.remove_reader(pulse)
