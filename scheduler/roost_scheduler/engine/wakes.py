"""Holds requests for a sleeping model until it serves, or until it is plain that it will not."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from roost_scheduler.core.events import Wake
from roost_scheduler.core.models.objects import ModelState
from roost_scheduler.core.models.status import state_of, status_of
from roost_scheduler.core.outcome import Rejected
from roost_scheduler.core.routes import Route
from roost_scheduler.core.state import State

LOAD_PATIENCE = 55
ROOM_PATIENCE = 10


class Wakes:
    def __init__(self, submit: Callable[[Wake], Awaitable[object]], state: Callable[[], State]) -> None:
        self._submit, self._state = submit, state
        self._under_way: dict[str, asyncio.Task[Route | str]] = {}
        self._changed: dict[str, asyncio.Event] = {}

    async def wake(self, name: str) -> Route | str:
        """Returns the route, or why there is none. Any number of requests for one model share one wait."""
        if name not in self._under_way:
            self._under_way[name] = asyncio.create_task(self._see_through(name))
        return await asyncio.shield(self._under_way[name])

    def models_changed(self, names: Iterable[str]) -> None:
        if self._changed:
            for name in self._changed.keys() & names:
                self._changed[name].set()

    async def _see_through(self, name: str) -> Route | str:
        changed = self._changed[name] = asyncio.Event()
        try:
            return await self._wait(name, changed)
        except Rejected as rejection:
            return str(rejection)
        finally:
            del self._changed[name], self._under_way[name]

    async def _wait(self, name: str, changed: asyncio.Event) -> Route | str:
        clock = asyncio.get_running_loop().time
        began = clock()
        await self._submit(Wake(name))
        while (model := self._state().models.get(name)) and not model.deleted:
            if model.route.targets:
                return model.route
            version = model.serving
            state = state_of(self._state(), version)
            deadline = began + (ROOM_PATIENCE if state is ModelState.SCHEDULE_FAILED else LOAD_PATIENCE)
            if state is ModelState.FAILED or not model.route.asleep or clock() >= deadline:
                return status_of(self._state(), model, version).reason or "it is scaled down"
            changed.clear()
            if state is ModelState.SCALED_DOWN:  # Something more important took its room first.
                await self._submit(Wake(name))
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await changed.wait()
        return "it has been deleted"
