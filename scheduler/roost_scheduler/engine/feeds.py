"""Subscriptions. A subscriber is owed names, not messages, so a slow one gets the newest state and delays nobody."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, TypeVar

from roost_common import limits
from roost_scheduler.core.outcome import OverLimit
from roost_scheduler.engine.errors import Unavailable

# How many objects may come and go unread, beyond the most that existed at once.
BACKLOG = 2 * limits.TOMBSTONES

# What is needed to tell of an object even after it has gone.
Trace = TypeVar("Trace")


class Subscription(Generic[Trace]):
    def __init__(self, initial: Mapping[str, Trace], only: Collection[str] | None) -> None:
        self._owed: OrderedDict[str, Trace] = OrderedDict(initial)
        self._only = only
        self._most_objects = len(self._owed)
        self._news = asyncio.Event()
        self._end: Exception | None = None

    def offer(self, changes: Mapping[str, Trace], objects: int) -> None:
        if self._end:
            return
        if (only := self._only) is not None:
            changes = {name: trace for name, trace in changes.items() if name in only}
        self._owed.update(changes)
        self._most_objects = max(self._most_objects, objects)
        if len(self._owed) > self._most_objects + BACKLOG:
            self.end(OverLimit("this subscriber fell too far behind; subscribe again"))
        elif changes:
            self._news.set()

    def end(self, error: Exception) -> None:
        self._end = error
        self._owed.clear()
        self._news.set()

    def take_now(self, most: int) -> list[tuple[str, Trace]]:
        return [self._owed.popitem(last=False) for _ in range(min(most, len(self._owed)))]

    async def take(self, most: int) -> list[tuple[str, Trace]]:
        while not self._owed:
            if self._end:
                raise self._end
            self._news.clear()
            await self._news.wait()
        return self.take_now(most)


class Feed(Generic[Trace]):
    def __init__(self) -> None:
        self._subscriptions: set[Subscription[Trace]] = set()

    @contextmanager
    def subscribe(
        self, initial: Mapping[str, Trace], only: Collection[str] | None = None
    ) -> Iterator[Subscription[Trace]]:
        if len(self._subscriptions) >= limits.SUBSCRIBERS:
            raise OverLimit(f"there are {limits.SUBSCRIBERS} subscribers to this kind already, which is the limit")
        subscription = Subscription(initial, only)
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def publish(self, changes: Mapping[str, Trace], objects: int) -> None:
        if changes:
            for subscription in self._subscriptions:
                subscription.offer(changes, objects)

    def end_all(self, reason: str) -> None:
        for subscription in self._subscriptions:
            subscription.end(Unavailable(reason))
