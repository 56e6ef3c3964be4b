"""Finds room for all the workers of a gang, or for none. It changes nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from roost_scheduler.core.definitions import RestartPolicy
from roost_scheduler.core.jobs.objects import Job, Seat
from roost_scheduler.core.placement import eviction, ledger, score
from roost_scheduler.core.placement.filters import refuse
from roost_scheduler.core.placement.fleet import Fleet
from roost_scheduler.core.placement.resources import Booking, Demand, Room, booking_in
from roost_scheduler.core.servers.objects import Occupant, Replica


class Spot(NamedTuple):
    replica: Replica
    booking: Booking


class Plan(NamedTuple):
    spots: dict[int, Spot]  # By the position of the demand.
    victims: list[Occupant]
    rooms: dict[Replica, Room]  # What it leaves.
    unmet: Demand | None = None


def rooms_for(fleet: Fleet, demands: Iterable[Demand]) -> dict[Replica, Room]:
    servers = (server for demand in dict.fromkeys(demands) for server in fleet.suiting(demand.needs))
    return {replica: replica.room for server in servers for replica in server.replicas.values()}


def plan(demands: tuple[Demand, ...], rooms: Mapping[Replica, Room]) -> Plan:
    """Workers go to different replicas where they can. A gang of mixed sizes may fit only when packed tightly."""
    spread = _fill(demands, rooms, tightly=False)
    return _fill(demands, rooms, tightly=True) if spread.unmet and len(set(demands)) > 1 else spread


def plan_by_force(job: Job, power: int, demands: tuple[Demand, ...], rooms: Mapping[Replica, Room]) -> Plan:
    """The same, where what is less important may be made to give way."""
    yielding = {replica for replica in rooms if replica.memory_below(power)}
    if not yielding:
        return Plan({}, [], dict(rooms), demands[0])
    soon = {each: ledger.room_soon(each, room) if each in yielding else room for each, room in rooms.items()}

    def worth(occupant: Occupant) -> float | None:
        is_own = isinstance(occupant, Seat) and occupant.worker.job is job
        return None if is_own or occupant.standing >= power else occupant.standing

    sketch = eviction.Sketch(soon, worth)
    spots: dict[int, Spot] = {}
    for position in _largest_first(demands):
        demand = demands[position]
        if not (options := sketch.options(demand, rooms)):
            return Plan(spots, [], sketch.rooms, demand)
        chosen = min(options, key=lambda clearing: (clearing.harm, clearing.room.memory))
        spots[position] = Spot(chosen.replica, sketch.take(chosen, demand))
    return Plan(spots, list(sketch.victims), sketch.rooms)


def without_workers(rooms: Mapping[Replica, Room]) -> dict[Replica, Room]:
    """The room that there will be once the jobs that run now have ended. One that always restarts never does."""
    emptied = dict(rooms)
    for replica in rooms:
        for seat in replica.seats.values():
            if seat.is_going or seat.worker.group.restart_policy is not RestartPolicy.ALWAYS:
                emptied[replica] = emptied[replica].plus(seat.booking)
    return emptied


def _fill(demands: tuple[Demand, ...], rooms: Mapping[Replica, Room], *, tightly: bool) -> Plan:
    draft = Plan({}, [], dict(rooms))
    taken: Counter[Replica] = Counter()

    def preference(replica: Replica) -> tuple[int, ...]:
        room = draft.rooms[replica]
        idle_gpus = score.idle_gpus(replica, demand)
        if tightly:
            return idle_gpus, room.memory, room.millicpus
        return idle_gpus, taken[replica], -room.millicpus, -room.memory

    for position in _largest_first(demands):
        demand = demands[position]
        fitting = (replica for replica, room in draft.rooms.items() if not refuse(demand, replica, room))
        if (chosen := min(fitting, key=preference, default=None)) is None:
            return draft._replace(unmet=demand)
        taken[chosen] += 1
        booking = booking_in(draft.rooms[chosen], demand, chosen.profile)
        draft.spots[position] = Spot(chosen, booking)
        draft.rooms[chosen] = draft.rooms[chosen].less(booking)
    return draft


def _largest_first(demands: tuple[Demand, ...]) -> list[int]:
    sizes = [(each.gpus, each.memory, each.millicpus) for each in demands]
    return sorted(range(len(demands)), key=sizes.__getitem__, reverse=True)
