"""Books room on replicas, and notes who must hear when some comes free."""

from roost_scheduler.core.placement.resources import NO_BOOKING, Booking, Room
from roost_scheduler.core.servers.objects import Occupant, Replica
from roost_scheduler.core.state import State


def book(state: State, occupant: Occupant, booking: Booking, standing: int) -> None:
    """Replaces whatever the occupant had booked."""
    before, replica = occupant.booking, occupant.replica
    if booking == before and standing == occupant.standing:
        return
    _count(replica, occupant.standing, -before.memory)
    _count(replica, standing, booking.memory)
    lowered = booking < before or (before != NO_BOOKING and standing < occupant.standing)
    occupant.booking, occupant.standing = booking, standing
    state.fleet.lowest_standing = min(state.fleet.lowest_standing, standing)
    state.fleet.set_room(replica, replica.room.plus(before).less(booking))
    state.outcome.servers[replica.id.server] = None
    if lowered:
        room_freed(state, replica)


def release(state: State, occupant: Occupant) -> None:
    occupant.replica.promised.pop(occupant, None)
    book(state, occupant, NO_BOOKING, occupant.standing)


def room_freed(state: State, replica: Replica) -> None:
    state.waiting.room_freed(replica)
    state.jobs.queue.stale = True
    state.moves.room_changed = True
    if replica.promised:
        state.clearing[replica] = None


def is_clear(occupant: Occupant) -> bool:
    """Whether the room promised to an occupant is really there. Those promised earlier get theirs first."""
    room = occupant.replica.room
    for later in reversed(occupant.replica.promised):
        if later is occupant:
            break
        room = room.plus(later.booking)
    return room.covers(occupant.booking)


def room_soon(replica: Replica, room: Room) -> Room:
    """What `room` becomes once all that is on its way out of the replica has gone."""
    for occupant in (*replica.outgoing, *replica.seats.values()):
        if occupant.is_going:
            room = room.plus(occupant.booking)
    return room


def will_be_clear(occupant: Occupant) -> bool:
    room = room_soon(occupant.replica, occupant.replica.room)
    for copy in occupant.replica.copies.values():
        if copy.is_moving and not copy.is_going:
            room = room.plus(copy.booking)
    return room.covers(occupant.booking)


def _count(replica: Replica, standing: int, memory: int) -> None:
    if not memory:
        return
    if total := replica.memory_by_standing.get(standing, 0) + memory:
        replica.memory_by_standing[standing] = total
    else:
        del replica.memory_by_standing[standing]
