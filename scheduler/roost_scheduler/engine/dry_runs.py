"""A dry run rebuilds the whole cluster, so it is done beside the event loop, and one at a time."""

import asyncio

from roost_scheduler.core.events import Apply
from roost_scheduler.core.rehearsal import Rehearsal, position_of, rehearse
from roost_scheduler.engine.engine import Engine


class DryRuns:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._turn = asyncio.Lock()  # Those that wait hold no position.

    async def rehearse(self, request: Apply) -> Rehearsal:
        async with self._turn:
            playing = asyncio.create_task(asyncio.to_thread(rehearse, position_of(self._engine.state), request))
            try:
                return await asyncio.shield(playing)
            finally:  # A thread cannot be stopped, so a caller that gives up keeps its turn until this one ends.
                await asyncio.gather(playing, return_exceptions=True)
