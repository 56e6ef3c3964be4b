"""A dry run rebuilds the whole cluster, so it is done beside the event loop, and one at a time."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from roost_scheduler.core.events import Apply
from roost_scheduler.core.rehearsal import Rehearsal, position_of, rehearse
from roost_scheduler.engine.engine import Engine


class DryRuns:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._turn = asyncio.Lock()  # Those that wait hold no position.
        self._thread = ThreadPoolExecutor(1, "dry-run")  # It sees out one whose caller has gone.

    async def rehearse(self, request: Apply) -> Rehearsal:
        async with self._turn:
            return await asyncio.wrap_future(self._thread.submit(rehearse, position_of(self._engine.state), request))
