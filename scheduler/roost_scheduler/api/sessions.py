"""One agent's stream, and the orders that wait to be sent on it."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable

from roost_scheduler.core.definitions import ReplicaId
from roost_scheduler.core.outcome import Order


class Session:
    """It keeps only the newest order for each copy, so an agent that does not read costs bounded memory."""

    def __init__(self, number: int, replica: ReplicaId) -> None:
        self.number, self.replica = number, replica
        self.drained: bool | None = None
        self._orders: OrderedDict[tuple[str, int], Order] = OrderedDict()
        self._news = asyncio.Event()
        self._drain_over = asyncio.Event()
        self._end: Exception | None = None

    def send(self, orders: Iterable[Order]) -> None:
        for order in orders:
            key = (order.definition.name, order.version)
            self._orders[key] = order
            self._orders.move_to_end(key)
        self._news.set()

    def begin_drain(self) -> None:
        self._drain_over.clear()

    def finish_drain(self, emptied: bool) -> None:
        self.drained = emptied
        self._drain_over.set()
        self._news.set()

    def end(self, error: Exception) -> None:
        self._end = self._end or error
        self._orders.clear()
        self._drain_over.set()
        self._news.set()

    async def news(self) -> None:
        """Returns once there are orders or a drain has finished, and raises once the session has ended."""
        if not self._orders:
            await self._news.wait()
        self._news.clear()
        if self._end:
            raise self._end

    def next_order(self) -> Order | None:
        return self._orders.popitem(last=False)[1] if self._orders else None

    async def drain_outcome(self) -> bool:
        await self._drain_over.wait()
        return bool(self.drained)
