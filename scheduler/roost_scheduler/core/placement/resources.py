"""What a copy or a worker asks of a replica, what is booked for it, and what room that leaves."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from roost_scheduler.core.definitions import Labels, ModelDefinition, Profile, WorkerGroup

# Booked for a model until it has a stated, estimated or measured size, so that such models spread out too.
NOMINAL_MEMORY = 2**20


class Needs(Struct, frozen=True, gc=False, cache_hash=True):
    """The part of a demand that a replica meets or does not, however full it is."""

    requirements: frozenset[str]
    server: str
    selector: Labels
    spread_by: str = ""
    image: str | None = None  # None for a copy; a worker has one, if only an empty one.


class Demand(Struct, frozen=True, gc=False):
    needs: Needs
    memory: int
    millicpus: int = 0
    gpus: int = 0
    gpu_memory: int = 0  # On each device. Zero takes the whole of it.


class Booking(Struct, frozen=True, gc=False, order=True):
    memory: int = 0
    millicpus: int = 0
    gpus: tuple[tuple[int, int], ...] = ()  # Device, and memory on it.

    @property
    def devices(self) -> tuple[int, ...]:
        return tuple(device for device, _ in self.gpus) if self.gpus else ()


NO_BOOKING = Booking()


class Room(NamedTuple):
    """What is left of a replica. It is below zero where more has been promised than is free yet."""

    memory: int
    millicpus: int
    gpus: tuple[int, ...]

    def less(self, booking: Booking) -> "Room":
        return self._shifted(booking, -1)

    def plus(self, booking: Booking) -> "Room":
        return self._shifted(booking, 1)

    def covers(self, booking: Booking) -> bool:
        """Whether nothing that the booking uses is overdrawn, the booking having been taken out already."""
        return (
            self.memory >= 0
            and (self.millicpus >= 0 or not booking.millicpus)
            and (not booking.gpus or all(self.gpus[device] >= 0 for device in booking.devices))
        )

    def _shifted(self, booking: Booking, sign: int) -> "Room":
        gpus = self.gpus
        if booking.gpus:
            amounts = dict(booking.gpus)
            gpus = tuple(free + sign * amounts.get(device, 0) for device, free in enumerate(gpus))
        return Room(self.memory + sign * booking.memory, self.millicpus + sign * booking.millicpus, gpus)


def whole(profile: Profile) -> Room:
    return Room(profile.memory, profile.workshop.millicpus if profile.workshop else 0, profile.gpus)


def usable_gpus(demand: Demand, room: Room, profile: Profile) -> list[int]:
    """The devices that have room for the demand, the tightest fit first."""
    usable = [device for device, free in enumerate(room.gpus) if free >= (demand.gpu_memory or profile.gpus[device])]
    return sorted(usable, key=room.gpus.__getitem__)


def booking_in(room: Room, demand: Demand, profile: Profile) -> Booking:
    if not demand.gpus:
        return Booking(demand.memory, demand.millicpus)
    return booking_on(sorted(usable_gpus(demand, room, profile)[: demand.gpus]), demand, profile)


def booking_on(devices: Iterable[int], demand: Demand, profile: Profile) -> Booking:
    gpus = tuple((each, demand.gpu_memory or profile.gpus[each]) for each in devices if each < len(profile.gpus))
    return Booking(demand.memory, demand.millicpus, gpus)


def copy_demand(
    definition: ModelDefinition, adopted_on: str = "", size: int = 0, learned: tuple[str, ...] = ()
) -> Demand:
    spec = definition.spec
    needs = _shared(
        spec.requirements + learned, adopted_on or spec.server, spec.selector, definition.deployment.spread_by
    )
    gpus = spec.gpus or (1 if spec.gpu_memory else 0)
    return Demand(needs, max(spec.memory, size) or NOMINAL_MEMORY, 0, gpus, spec.gpu_memory)


def worker_demand(group: WorkerGroup) -> Demand:
    needs = Needs(frozenset(), group.server, group.selector, image=group.image)
    return Demand(needs, group.memory, group.millicpus, group.gpus)


@lru_cache(maxsize=1024)
def _shared(requirements: tuple[str, ...], server: str, selector: Labels, spread_by: str) -> Needs:
    return Needs(frozenset(requirements), server, selector, spread_by)
