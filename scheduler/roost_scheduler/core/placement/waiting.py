"""Versions that lack copies, indexed by what would unblock them. They cost nothing until that happens."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from sortedcontainers import SortedList

from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.models.objects import Version
from roost_scheduler.core.placement.filters import unsuitable
from roost_scheduler.core.placement.resources import Needs
from roost_scheduler.core.servers.objects import Replica


class Wait(NamedTuple):
    needs: Needs
    power: int
    memory: int | None  # How much room is worth a try. None if only another replica would help.
    requested: bool  # A caller may be held until it serves.

    @property
    def line(self) -> "_Line":
        return self.needs, self.power, self.requested


_Line = tuple[Needs, int, bool]


def _precedence(line: _Line) -> tuple[int, bool]:
    return -line[1], not line[2]


@dataclass(slots=True)
class _Queue:
    """The waiters of one power that the same replicas would suit."""

    for_replica: dict[Version, None] = field(default_factory=dict)
    for_room: SortedList[tuple[float, float, Version]] = field(default_factory=SortedList)


class Waiting:
    def __init__(self) -> None:
        self._waits: dict[Version, Wait] = {}
        self._queues: dict[_Line, _Queue] = {}
        self._calls: dict[Replica, Iterator[Version]] = {}

    def __iter__(self) -> Iterator[Version]:
        return iter(self._waits)

    def __contains__(self, version: Version) -> bool:
        return version in self._waits

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    def add(self, version: Version, wait: Wait) -> None:
        self._waits[version] = wait
        if (queue := self._queues.get(wait.line)) is None:
            queue = self._queues[wait.line] = _Queue()
        if wait.memory is None:
            queue.for_replica[version] = None
        else:
            queue.for_room.add((wait.memory, -version.serial, version))

    def discard(self, version: Version) -> None:
        if (wait := self._waits.pop(version, None)) is None:
            return
        queue = self._queues[wait.line]
        if wait.memory is None:
            del queue.for_replica[version]
        else:
            queue.for_room.remove((wait.memory, -version.serial, version))
        if not (queue.for_replica or queue.for_room):
            del self._queues[wait.line]

    def for_room(self) -> list[Version]:
        """Those that more room would help: the most important first, and among them the smallest."""
        queues = sorted(self._queues.items(), key=lambda item: _precedence(item[0]))
        return [version for _, queue in queues for _, _, version in queue.for_room]

    def for_a_replica_like(self, replica: Replica) -> list[Version]:
        return [version for key in self._suited_by(replica) for version in self._queues[key].for_replica]

    def room_freed(self, replica: Replica) -> None:
        if self._queues and replica.admission is Admission.OPEN:
            self._calls[replica] = self._fitting(replica)

    def replica_left(self, replica: Replica) -> None:
        self._calls.pop(replica, None)

    def next_called(self) -> Version | None:
        """A waiter that may fit now. Try it before asking again: the calls stop once the room is used up."""
        while self._calls:
            replica, fitting = next(iter(self._calls.items()))
            if version := next(fitting, None):
                return version
            del self._calls[replica]
        return None

    def _suited_by(self, replica: Replica) -> list[_Line]:
        return sorted((key for key in self._queues if not unsuitable(key[0], replica)), key=_precedence)

    def _fitting(self, replica: Replica) -> Iterator[Version]:
        """The most important first, then the requested, then the largest that fits, and then the oldest."""
        for needs, power, requested in self._suited_by(replica):
            last = (inf, inf)
            while queue := self._queues.get((needs, power, requested)):
                within_reach = (replica.room.memory + replica.memory_below(power), inf)
                below = queue.for_room.bisect_left(min(last, within_reach))  # type: ignore[arg-type]
                if not below:
                    break
                memory, seniority, version = queue.for_room[below - 1]
                last = (memory, seniority)
                yield version
