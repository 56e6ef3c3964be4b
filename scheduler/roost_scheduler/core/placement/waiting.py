"""Versions that lack copies, indexed by what would unblock them. They cost nothing until that happens."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from sortedcontainers import SortedList

from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.objects import Replica, Version
from roost_scheduler.core.placement.filters import unsuitable
from roost_scheduler.core.placement.resources import Demand, Needs


@dataclass(slots=True)
class _Queue:
    """The waiters that the same replicas would suit."""

    for_replica: dict[Version, None] = field(default_factory=dict)
    for_room: SortedList[tuple[float, float, Version]] = field(default_factory=SortedList)


class Waiting:
    def __init__(self) -> None:
        self._demands: dict[Version, Demand] = {}
        self._queues: dict[Needs, _Queue] = {}
        self._calls: dict[Replica, Iterator[Version]] = {}

    def __iter__(self) -> Iterator[Version]:
        return iter(self._demands)

    def __contains__(self, version: Version) -> bool:
        return version in self._demands

    def add(self, version: Version, *, room_would_help: bool) -> None:
        demand = self._demands[version] = version.demand
        if (queue := self._queues.get(demand.needs)) is None:
            queue = self._queues[demand.needs] = _Queue()
        if room_would_help:
            queue.for_room.add((demand.memory, -version.serial, version))
        else:
            queue.for_replica[version] = None

    def discard(self, version: Version) -> None:
        if (demand := self._demands.pop(version, None)) is None:
            return
        queue = self._queues[demand.needs]
        if version in queue.for_replica:
            del queue.for_replica[version]
        else:
            queue.for_room.remove((demand.memory, -version.serial, version))
        if not (queue.for_replica or queue.for_room):
            del self._queues[demand.needs]

    def replica_opened(self, replica: Replica) -> list[Version]:
        """A replica joined or was uncordoned. Returns the waiters that lacked one like it."""
        self.room_freed(replica)
        return [version for needs in self._suited_by(replica) for version in self._queues[needs].for_replica]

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

    def _suited_by(self, replica: Replica) -> list[Needs]:
        return [needs for needs in self._queues if not unsuitable(needs, replica)]

    def _fitting(self, replica: Replica) -> Iterator[Version]:
        """The largest that fits first, which wastes least room, and among equals the oldest."""
        for needs in self._suited_by(replica):
            last = (inf, inf)
            while queue := self._queues.get(needs):
                below = queue.for_room.bisect_left(min(last, (replica.free_memory, inf)))  # type: ignore[arg-type]
                if not below:
                    break
                memory, seniority, version = queue.for_room[below - 1]
                last = (memory, seniority)
                yield version
