"""Follows the engine. Each batch only marks what changed; the counting is done later, paced and in slices."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import structlog

from roost_scheduler.core import routes
from roost_scheduler.core.outcome import Outcome
from roost_scheduler.engine import Engine
from roost_scheduler.engine.errors import Unavailable
from roost_scheduler.routing.signal import Signal
from roost_scheduler.web.census import Census
from roost_scheduler.web.history import Traffic
from roost_scheduler.web.stopwatches import Stopwatches
from roost_scheduler.web.timings import QUICK, Timings

PACE_SECONDS = 1
SLICE = 500

log = structlog.get_logger()


class Monitor:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.commits, self.stopwatches = Timings(QUICK), Stopwatches()
        self.events: Counter[tuple[str, str]] = Counter()
        self.answered = self.failed = self.rebuilds = 0
        self.traffic = Traffic()
        self.revision = time.time_ns() // 1_000_000  # So that none of an earlier scheduler's is taken for it.
        self._census: Census | None = None
        self._changed, self._revised = asyncio.Event(), Signal()

    def saw_batch(self, outcome: Outcome, now: float, commit_seconds: float) -> None:
        census = self._current()
        census.models.stale.update(outcome.models)
        census.jobs.stale.update(outcome.jobs)
        self.stopwatches.start(outcome, now)
        self.events.update([(note.kind or "scheduler", note.reason) for note in outcome.notes])
        if outcome.writes:
            self.commits.add(commit_seconds)
        if outcome.models or outcome.jobs or outcome.servers or outcome.notes or outcome.writes:
            self._changed.set()

    def saw_traffic(self, report: Iterable[routes.Traffic], now: float) -> None:
        entries = self._census.models.entries if self._census else {}
        for model, _, answered, failed, queue in report:
            self.answered += answered
            self.failed += failed
            self.traffic.add(now, answered, failed, queue)
            if entry := entries.get(model):
                entry.traffic = entry.traffic or Traffic()
                entry.traffic.add(now, answered, failed, queue)

    async def census(self) -> Census:
        """Up to date until the caller next awaits. Raises Unavailable unless this scheduler leads."""
        for _ in range(self._current().backlog // SLICE):
            self._recount(SLICE)
            await asyncio.sleep(0)
        return self._recount(self._current().backlog)

    async def await_change(self, since: int, patience: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._revised.until(lambda: self.revision != since)

    async def run(self) -> None:
        """However busy the cluster is, a page is woken once in each pace."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                await self.census()
            except Unavailable:
                pass
            except Exception:
                log.exception("a fault in counting for the web page")
            self.revision += 1
            self._revised.notify()
            await asyncio.sleep(PACE_SECONDS)

    def _recount(self, most: int) -> Census:
        census = self._current()
        for name in census.recount(most):
            self.stopwatches.check(census.state, name)
        return census

    def _current(self) -> Census:
        state = self.engine.state
        if self._census is None or self._census.state is not state:
            self._census = Census(state)
            self.rebuilds += 1
            self.stopwatches.reset()
            self._changed.set()
        return self._census
