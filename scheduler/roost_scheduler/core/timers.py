"""Deadlines. Each object has at most one, and a cancelled one leaves nothing behind."""

from collections.abc import Callable, Hashable, Iterator
from itertools import count
from typing import Any, Generic, TypeVar

from sortedcontainers import SortedList

Context = TypeVar("Context")
Owner = TypeVar("Owner", bound=Hashable)


class Timers(Generic[Context]):
    def __init__(self) -> None:
        self._order = count()
        self._by_owner: dict[Hashable, tuple[float, int, Any, Callable[[Context, Any], None]]] = {}
        self._by_time: SortedList[tuple[float, int, Any, Callable[[Context, Any], None]]] = SortedList()

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._by_owner)

    def __contains__(self, owner: Hashable) -> bool:
        return owner in self._by_owner

    @property
    def next_deadline(self) -> float | None:
        return self._by_time[0][0] if self._by_owner else None

    def set(self, owner: Owner, when: float, action: Callable[[Context, Owner], None]) -> None:
        self.cancel(owner)
        timer = self._by_owner[owner] = (when, next(self._order), owner, action)
        self._by_time.add(timer)

    def cancel(self, owner: Hashable) -> None:
        if timer := self._by_owner.pop(owner, None):
            self._by_time.remove(timer)

    def fire_next(self, context: Context, now: float) -> bool:
        """Runs the earliest timer, if it is due."""
        if not self._by_owner or self._by_time[0][0] > now:
            return False
        _, _, owner, action = self._by_time.pop(0)
        del self._by_owner[owner]
        action(context, owner)
        return True


def backoff(attempts: int, cap: float) -> float:
    """Half a second after the first attempt, then twice as long each time."""
    return min(cap, 0.5 * (1 << min(attempts - 1, 20)))
