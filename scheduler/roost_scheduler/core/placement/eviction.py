"""Finds the fewest, least important occupants that must make way for a demand. It changes nothing."""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from operator import itemgetter
from typing import NamedTuple

from roost_scheduler.core.placement.filters import no_room, unsuitable
from roost_scheduler.core.placement.resources import Booking, Demand, Room, booking_in
from roost_scheduler.core.placement.score import SAMPLE
from roost_scheduler.core.servers.objects import Occupant, Replica

# How much an occupant matters to whoever wants its room. None if it must be left alone.
Worth = Callable[[Occupant], float | None]
# How much a replica is preferred, less being better. It leads with a bound below the worth of its victims.
Prospect = tuple[float, int, bool]


class Harm(NamedTuple):
    """Less is better, and each field outweighs those after it."""

    worth: float
    outage: bool  # Something is left with less than it needs to run.
    last_used: float
    victims: int


class Clearing(NamedTuple):
    replica: Replica
    victims: list[Occupant]  # Those that go with them are among them, on whatever replica.
    room: Room  # What the replica has once they have gone.
    harm: Harm


class Sketch:
    """Plans several clearings together, so that what one frees anywhere counts for the next."""

    def __init__(self, rooms: Mapping[Replica, Room], worth: Worth) -> None:
        self.rooms = dict(rooms)
        self.victims: dict[Occupant, None] = {}
        self._worth = worth

    def options(self, demand: Demand, replicas: Iterable[Replica]) -> list[Clearing]:
        suitable = (replica for replica in replicas if not unsuitable(demand.needs, replica))
        return [clearing for replica in suitable if (clearing := self._clear(replica, demand))]

    def best(self, demand: Demand, prospects: Mapping[Replica, Prospect]) -> Clearing | None:
        """The best by its victims' worth and the rest of its prospect, and among a sample of such the least harmful."""
        rank: Prospect = (inf, 0, False)
        equals: list[Clearing] = []
        for replica, prospect in sorted(prospects.items(), key=itemgetter(1)):
            if prospect > rank or (prospect == rank and len(equals) >= SAMPLE) or prospect[0] == inf:
                break
            for clearing in self.options(demand, [replica]):
                if (found := (clearing.harm.worth, *prospect[1:])) < rank:
                    rank, equals = found, [clearing]
                elif found == rank:
                    equals.append(clearing)
        return min(equals, key=lambda clearing: clearing.harm, default=None)

    def take(self, clearing: Clearing, demand: Demand) -> Booking:
        for victim in clearing.victims:
            self.victims[victim] = None
            if victim.replica in self.rooms:
                self.rooms[victim.replica] = self.rooms[victim.replica].plus(victim.booking)
        booking = booking_in(clearing.room, demand, clearing.replica.profile)
        self.rooms[clearing.replica] = clearing.room.less(booking)
        return booking

    def _clear(self, replica: Replica, demand: Demand) -> Clearing | None:
        """None unless the demand then fits."""
        harms = self._harms(replica) if no_room(demand, replica, self.rooms[replica]) else {}
        chosen: list[Occupant] = []
        room, counted = self.rooms[replica], set(self.victims)
        for occupant in sorted(harms, key=lambda each: (harms[each], -each.booking.memory)):
            if not no_room(demand, replica, room):
                break
            chosen.append(occupant)
            for fellow in occupant.fellows:
                if fellow.replica is replica and fellow not in counted:
                    counted.add(fellow)
                    room = room.plus(fellow.booking)
        if no_room(demand, replica, room):
            return None
        # Those taken last may have made some of the earlier ones needless.
        for occupant in chosen[-2::-1]:
            others = [each for each in chosen if each is not occupant]
            if not no_room(demand, replica, self._room_without(replica, others)):
                chosen = others
        victims = self._with_fellows(chosen)
        worst = max((harms[each] for each in chosen), default=Harm(-inf, False, 0, 0))
        return Clearing(replica, victims, self._room_without(replica, chosen), worst._replace(victims=len(victims)))

    def _harms(self, replica: Replica) -> dict[Occupant, Harm]:
        return {
            each: Harm(worth, not each.is_spare, each.last_used, len(each.fellows))
            for each in replica.occupants
            if each.is_displaceable and each not in self.victims and (worth := self._worth(each)) is not None
        }

    def _with_fellows(self, chosen: list[Occupant]) -> list[Occupant]:
        return list({fellow: None for each in chosen for fellow in each.fellows if fellow not in self.victims})

    def _room_without(self, replica: Replica, chosen: list[Occupant]) -> Room:
        room = self.rooms[replica]
        for victim in self._with_fellows(chosen):
            if victim.replica is replica:
                room = room.plus(victim.booking)
        return room
