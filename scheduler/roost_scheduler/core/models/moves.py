"""Moves copies that serve well enough: onto a replica that has just joined, or out of a large model's way.

Nothing but a new replica or a change of room sets it going, and it starts only a few moves a second.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from roost_scheduler.core.definitions import Admission, Kind
from roost_scheduler.core.models import copies
from roost_scheduler.core.models.objects import LOADED, WANTED, Copy, Version
from roost_scheduler.core.placement import score
from roost_scheduler.core.placement.filters import no_room, refuse, unsuitable
from roost_scheduler.core.placement.resources import Room, booking_in
from roost_scheduler.core.servers.objects import Replica, Server
from roost_scheduler.core.state import Moves, State

ROUND_SECONDS = 1
MOVES_AT_ONCE = 8
NEWCOMERS_PER_ROUND = 4
WAITERS_PER_ROUND = 16
REPLICAS_PER_WAITER = 4
# A replica must stay this long before it is given copies that were fine where they were.
PROBATION_SECONDS = 5
# A version whose load failed is not moved again for this long.
WARY_SECONDS = 600

Plan = list[tuple[Copy, Replica]]


def offer_copies_to(state: State, replica: Replica) -> None:
    state.moves.newcomers[replica] = state.now + PROBATION_SECONDS


def plan_round(state: State) -> None:
    moves = state.moves
    has_work = moves.newcomers or moves.waiters or (moves.room_changed and any(state.waiting))
    if has_work and moves not in state.timers:
        state.timers.set(moves, state.now + ROUND_SECONDS, _round)


def _round(state: State, moves: Moves) -> None:
    moves.under_way = [copy for copy in moves.under_way if copy.phase is LOADED and copy.is_moving]
    if state.recovery:
        return
    if not moves.waiters and moves.room_changed:
        moves.waiters, moves.room_changed = state.waiting.for_room()[::-1], False
    for _ in range(WAITERS_PER_ROUND):
        if moves.waiters and not moves.under_way and (version := moves.waiters.pop()) in state.waiting:
            _make_room(state, version)
    for replica, due in list(islice(moves.newcomers.items(), NEWCOMERS_PER_ROUND)):
        if due <= state.now and len(moves.under_way) < MOVES_AT_ONCE and not _share_with(state, replica):
            del moves.newcomers[replica]


def _share_with(state: State, newcomer: Replica) -> bool:
    """Returns whether there may be more to move, once these moves have ended."""
    replicas = newcomer.server.replicas.values()
    sources = heapq.nlargest(MOVES_AT_ONCE, replicas, key=_fullness)
    if labels := newcomer.profile.labels:  # A replica in another zone may have copies to spread, however empty it is.
        sources += [each for each in replicas if each.profile.labels != labels and each not in sources]
    # One move from each of the fullest in turn. Their ledgers do not yet show the moves that are under way.
    going: Counter[Replica] = Counter()
    for copy in state.moves.under_way:
        going[copy.replica] += copy.booking.memory
    started = False
    while len(state.moves.under_way) < MOVES_AT_ONCE:
        sources.sort(key=lambda source: -_fullness(source, -going[source]))
        movable = (copy for source in sources for copy in _worth_moving(state, source, going[source], newcomer))
        if (chosen := next(movable, None)) is None:
            return started
        _start(state, chosen, newcomer, f"to share the load with {newcomer.id}")
        going[chosen.replica] += chosen.booking.memory
        started = True
    return True


def _worth_moving(state: State, source: Replica, going: int, target: Replica) -> Iterator[Copy]:
    is_level = _fullness(source, -going) <= _fullness(target) or not score.stays_half_empty(target, 0)
    if source is target or (is_level and not target.profile.labels):
        return
    for copy in source.copies.values():
        memory = copy.version.demand.memory
        if is_level and not copy.version.demand.needs.spread_by:
            continue
        evens_out = score.stays_half_empty(target, memory) and _fullness(target, memory) <= _fullness(
            source, -going - memory
        )
        gain = _spread_gain(copy, target)
        if (gain > 0 or (evens_out and gain == 0)) and _is_movable(state, copy) and _takes(target, target.room, copy):
            yield copy


def _make_room(state: State, version: Version) -> None:
    """Clears replicas for the copies that a waiter's minimum lacks: for all of them, or for none."""
    if not version.short or version.failures or version.name in state.stale:
        return
    for server in state.fleet.suiting(version.demand.needs):
        held = sum(
            copy.phase in WANTED and copy.replica.admission is not Admission.DRAINING
            for copy in version.copies
            if copy.replica.server is server
        )
        if plan := _plan_room(state, server, version, version.minimum - held):
            rooms, moves = plan
            for copy, target in moves:
                _start(state, copy, target, f"to make room for model {version.name}")
            for replica, room in rooms.items():
                copies.place(state, version, replica, room)
            state.revisit(version)
            return


def _plan_room(state: State, server: Server, version: Version, missing: int) -> tuple[dict[Replica, Room], Plan] | None:
    demand = version.demand
    if missing <= 0 or sum(max(0, free) for free, _, _ in server.by_room) < missing * demand.memory:
        return None
    emptiest = [
        replica
        for _, _, replica in reversed(server.by_room)
        if version.key not in replica.copies and not unsuitable(demand.needs, replica)
    ]
    rooms = {replica: replica.room for replica in server.replicas.values()}
    cleared: dict[Replica, Room] = {}
    plan: Plan = []
    for replica in emptiest[: missing + REPLICAS_PER_WAITER]:
        others = {other: room for other, room in rooms.items() if other is not replica}
        if any(target is replica for _, target in plan) or not (
            found := _vacate(state, replica, version, others, plan)
        ):
            continue
        cleared[replica], plan = found
        rooms = others
        if len(cleared) == missing:
            return cleared, plan
    return None


def _vacate(
    state: State, replica: Replica, version: Version, rooms: dict[Replica, Room], plan: Plan
) -> tuple[Room, Plan] | None:
    """Extends a plan with moves that leave room for the version. It books them in `rooms`."""
    room, plan = replica.room, list(plan)
    smaller = (copy for copy in replica.copies.values() if copy.booking.memory <= version.demand.memory)
    for copy in sorted(smaller, key=lambda copy: -copy.booking.memory):
        if not no_room(version.demand, replica, room) or len(plan) == MOVES_AT_ONCE:
            break
        if not _is_movable(state, copy) or any(other.version is copy.version for other, _ in plan):
            continue
        targets = [each for each, left in rooms.items() if _takes(each, left, copy) and _spread_gain(copy, each) >= 0]
        if targets:
            target = min(targets, key=lambda each: rooms[each].memory)
            rooms[target] = rooms[target].less(booking_in(rooms[target], copy.version.demand, target.profile))
            room = room.plus(copy.booking)
            plan.append((copy, target))
    return None if no_room(version.demand, replica, room) else (room, plan)


def _start(state: State, copy: Copy, target: Replica, why: str) -> None:
    version = copy.version
    copy.successor = copies.place(state, version, target, target.room)
    state.moves.under_way.append(copy)
    state.revisit(version)
    state.note(Kind.MODEL, version.name, "Moving", f"from {copy.replica.id} to {target.id}, {why}")


def _is_movable(state: State, copy: Copy) -> bool:
    """Only a copy of a model at rest: one version, all of it loaded, on replicas that stay."""
    version = copy.version
    return (
        len(version.copies) == version.wanted
        and all(each.phase is LOADED and each.replica.admission is Admission.OPEN for each in version.copies)
        and (not version.retry_at or state.now > version.retry_at + WARY_SECONDS)
        and version.name not in state.stale
        and len(state.models[version.name].versions) == 1
    )


def _takes(target: Replica, room: Room, copy: Copy) -> bool:
    return copy.version.key not in target.copies and not refuse(copy.version.demand, target, room)


def _spread_gain(copy: Copy, target: Replica) -> int:
    """Above zero if the move would even out the version's zones, and below zero if it would skew them."""
    label = copy.version.demand.needs.spread_by
    if not label or (leaves := score.zone_of(copy.replica, label)) == (joins := score.zone_of(target, label)):
        return 0
    zones = [score.zone_of(each.replica, label) for each in copy.version.copies]
    return zones.count(leaves) - zones.count(joins) - 1


def _fullness(replica: Replica, extra: int = 0) -> float:
    return 1 - (replica.room.memory - extra) / (replica.profile.memory or 1)
