"""Finds the fewest, least important occupants that must make way for a demand. It changes nothing."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from roost_scheduler.core.placement.filters import no_room, unsuitable
from roost_scheduler.core.placement.resources import Demand, Room
from roost_scheduler.core.servers.objects import Occupant, Replica

# How much an occupant matters to whoever wants its room. None if it must be left alone.
Worth = Callable[[Occupant], float | None]


class Clearing(NamedTuple):
    replica: Replica
    victims: list[Occupant]
    room: Room  # What the replica has once they, and those already on their way out, have gone.
    harm: tuple[float, ...]  # Lower is better.


def clear(replica: Replica, room: Room, demand: Demand, worth: Worth) -> Clearing | None:
    """None unless the demand then fits."""
    if unsuitable(demand.needs, replica):
        return None
    worths = {each: value for each in replica.occupants if each.is_displaceable and (value := worth(each)) is not None}
    victims: list[Occupant] = []
    for occupant in sorted(worths, key=lambda each: (worths[each], each.last_used, -each.booking.memory)):
        if not no_room(demand, replica, room):
            break
        victims.append(occupant)
        room = room.plus(occupant.booking)
    if no_room(demand, replica, room):
        return None
    # Those taken last may have made some of the earlier ones needless.
    for victim in victims[::-1]:
        if not no_room(demand, replica, spared := room.less(victim.booking)):
            victims.remove(victim)
            room = spared
    highest = max((worths[victim] for victim in victims), default=float("-inf"))
    latest = max((victim.last_used for victim in victims), default=0)
    return Clearing(replica, victims, room, (highest, latest, len(victims)))


def least_harmful(clearings: Iterable[Clearing | None]) -> list[Clearing]:
    return sorted(filter(None, clearings), key=lambda clearing: clearing.harm)
