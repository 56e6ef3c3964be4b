"""Lets in requests that may be large. Until one is let in it is not read, so its bytes stay with its sender."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from roost_common import limits, transport
from roost_scheduler.core.outcome import Invalid, OverLimit

READERS = 4
# After this long a sender loses its turn to be read.
READ_SECONDS = 60
# Each takes between these shares of the room, so neither does one fill it nor can countless small ones get in.
LEAST_BYTES, MOST_BYTES = 2**10, 2**20

# A call's own `read`. Its iterator would hold on to the message until the garbage collector next ran.
Read = Callable[[], Awaitable[object]]


class Intake:
    def __init__(self) -> None:
        self._readers = asyncio.Semaphore(READERS)
        self._taken = 0

    @asynccontextmanager
    async def admit(self, read: Read) -> AsyncIterator[bytes]:
        """Gives the call's one message, which takes up room until the block ends."""
        async with self._readers:
            if self._taken >= limits.OPEN_APPLY_BYTES:
                raise OverLimit(f"{transport.OVERLOADED}: too many applies are under way. Try again shortly")
            data = await _receive(read)
        share = min(max(len(data), LEAST_BYTES), MOST_BYTES)
        self._taken += share
        try:
            yield data
        finally:
            self._taken -= share


async def _receive(read: Read) -> bytes:
    try:
        async with asyncio.timeout(READ_SECONDS):
            data = await read()
    except TimeoutError:
        raise OverLimit(f"the request took more than {READ_SECONDS} s to arrive: send it in smaller parts") from None
    if not isinstance(data, bytes):
        raise Invalid("the call ended before its request had arrived")
    return data
