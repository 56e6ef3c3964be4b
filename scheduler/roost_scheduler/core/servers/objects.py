"""A server is a pool of replicas. Copies and workers occupy them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING

from roost_scheduler.core.definitions import Admission, Profile, ReplicaId, ServerDefinition
from roost_scheduler.core.placement.resources import NO_BOOKING, Booking, Room

if TYPE_CHECKING:
    from roost_scheduler.core.jobs.objects import Seat
    from roost_scheduler.core.models.objects import Copy


@dataclass(slots=True, eq=False)
class Server:
    name: str
    declaration: ServerDefinition | None = None
    replicas: dict[int, Replica] = field(default_factory=dict)
    by_room: list[tuple[int, int, Replica]] = field(default_factory=list, repr=False)  # Sorted.
    cordons: dict[int | None, Admission] = field(default_factory=dict)  # None stands for every replica.


@dataclass(slots=True, eq=False, repr=False)
class Replica:
    """A replica whose agent is connected. It lasts for one session."""

    id: ReplicaId
    session: int
    profile: Profile
    server: Server
    room: Room
    admission: Admission = Admission.OPEN
    leaving: bool = False
    copies: dict[tuple[str, int], Copy] = field(default_factory=dict)
    loaded: int = 0  # How many of its copies are.
    outgoing: dict[Copy, None] = field(default_factory=dict)  # Those of its copies that are withdrawn or unloading.
    weight: int = 0  # Of its copies: about the size of its next hello.
    seats: dict[int, Seat] = field(default_factory=dict)  # By worker.
    promised: dict[Occupant, None] = field(default_factory=dict)  # Booked, and waiting for others to make way.
    memory_by_standing: dict[int, int] = field(default_factory=dict)

    @property
    def room_entry(self) -> tuple[int, int, Replica]:
        return self.room.memory, -self.id.ordinal, self

    @property
    def occupants(self) -> list[Occupant]:
        return [*self.copies.values(), *self.seats.values()]

    def memory_below(self, power: int) -> int:
        """How much is booked by what something of this power may displace."""
        return sum(memory for standing, memory in self.memory_by_standing.items() if standing < power)

    def lowest_to_give(self, memory: int) -> float:
        """The least standing up to which occupants must go, for that much memory to come free."""
        standing = -inf
        for each in sorted(self.memory_by_standing):
            if memory <= 0:
                break
            memory, standing = memory - self.memory_by_standing[each], each
        return standing if memory <= 0 else inf

    def __repr__(self) -> str:
        return str(self.id)


@dataclass(slots=True, eq=False, kw_only=True)
class Occupant:
    """An entry in a replica's ledger."""

    replica: Replica
    booking: Booking = NO_BOOKING
    standing: int = 0  # What has more power than this may displace it.

    @property
    def is_going(self) -> bool:
        """Whether its room will be free soon, with nothing more to be done."""
        raise NotImplementedError

    @property
    def is_displaceable(self) -> bool:
        raise NotImplementedError

    @property
    def is_spare(self) -> bool:
        """Whether its model or job still has its minimum without it."""
        raise NotImplementedError

    @property
    def fellows(self) -> Sequence[Occupant]:
        """All that must go if it does, itself included."""
        return (self,)

    @property
    def last_used(self) -> float:
        """Among occupants of one standing, the least recently used go first."""
        return 0


def standing_of(priority: int, *, may_be_paged_out: bool = False) -> int:
    """Each priority has two rungs, so that what may be paged out gives way to its equals and to nothing lower."""
    return 2 * priority + (0 if may_be_paged_out else 1)


def power_of(priority: int) -> int:
    """A demand may displace whatever stands lower than this."""
    return standing_of(priority)
