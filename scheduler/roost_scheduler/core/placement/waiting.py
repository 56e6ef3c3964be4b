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


@dataclass(slots=True)
class _Queue:
    """The waiters of one power that the same replicas would suit."""

    for_replica: dict[Version, None] = field(default_factory=dict)
    for_room: SortedList[tuple[float, float, Version]] = field(default_factory=SortedList)


class Waiting:
    def __init__(self) -> None:
        self._waits: dict[Version, Wait] = {}
        self._queues: dict[tuple[Needs, int], _Queue] = {}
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
        if (queue := self._queues.get((wait.needs, wait.power))) is None:
            queue = self._queues[wait.needs, wait.power] = _Queue()
        if wait.memory is None:
            queue.for_replica[version] = None
        else:
            queue.for_room.add((wait.memory, -version.serial, version))

    def discard(self, version: Version) -> None:
        if (wait := self._waits.pop(version, None)) is None:
            return
        queue = self._queues[wait.needs, wait.power]
        if wait.memory is None:
            del queue.for_replica[version]
        else:
            queue.for_room.remove((wait.memory, -version.serial, version))
        if not (queue.for_replica or queue.for_room):
            del self._queues[wait.needs, wait.power]

    def for_room(self) -> list[Version]:
        """Those that more room would help: the most important first, and among them the smallest."""
        queues = sorted(self._queues.items(), key=lambda item: -item[0][1])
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

    def _suited_by(self, replica: Replica) -> list[tuple[Needs, int]]:
        return sorted((key for key in self._queues if not unsuitable(key[0], replica)), key=lambda key: -key[1])

    def _fitting(self, replica: Replica) -> Iterator[Version]:
        """The most important first. Then the largest that fits, which wastes least room, and then the oldest."""
        for needs, power in self._suited_by(replica):
            last = (inf, inf)
            while queue := self._queues.get((needs, power)):
                within_reach = (replica.room.memory + replica.memory_below(power), inf)
                below = queue.for_room.bisect_left(min(last, within_reach))  # type: ignore[arg-type]
                if not below:
                    break
                memory, seniority, version = queue.for_room[below - 1]
                last = (memory, seniority)
                yield version
