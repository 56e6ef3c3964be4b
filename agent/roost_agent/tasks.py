"""Small tools for the agent's concurrent work."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

Result = TypeVar("Result")
Progress = Callable[[], None]

PROGRESS_SECONDS = 5.0


async def first_of(*rivals: Awaitable[Result]) -> Result:
    """The outcome of whichever ends first, once the others have been cancelled and have cleaned up."""
    tasks = [asyncio.ensure_future(rival) for rival in rivals]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


def throttled(action: Progress, seconds: float = PROGRESS_SECONDS) -> Progress:
    """Passes on at most one call in `seconds`, and none in the first such span."""
    last = time.monotonic()

    def call() -> None:
        nonlocal last
        if (now := time.monotonic()) - last >= seconds:
            last = now
            action()

    return call


@contextlib.asynccontextmanager
async def brief_turn(places: asyncio.Semaphore, seconds: float) -> AsyncIterator[None]:
    """Holds a place for at most `seconds`. Slower work goes on, but holds up nobody."""
    with contextlib.ExitStack() as place:
        await places.acquire()
        place.callback(places.release)
        place.callback(asyncio.get_running_loop().call_later(seconds, place.close).cancel)
        yield


class Turnstile:
    """Lets a few loads through at a time. Those that wait make progress whenever those ahead of them do."""

    def __init__(self, width: int, progress_seconds: float = PROGRESS_SECONDS) -> None:
        self._places = asyncio.Semaphore(width)
        self._waiting: set[Progress] = set()
        self.advance = throttled(self._tell_waiting, progress_seconds)

    async def enter(self, progress: Progress) -> None:
        self._waiting.add(progress)
        try:
            await self._places.acquire()
        finally:
            self._waiting.discard(progress)
        progress()

    def leave(self) -> None:
        self._places.release()
        self.advance()

    @contextlib.asynccontextmanager
    async def turn(self, progress: Progress) -> AsyncIterator[None]:
        await self.enter(progress)
        try:
            yield
        finally:
            self.leave()

    def _tell_waiting(self) -> None:
        for progress in self._waiting:
            progress()
