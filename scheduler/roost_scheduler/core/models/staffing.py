"""Brings one version to its wanted number of copies, without giving up one that serves before its replacement does."""

from math import inf

from msgspec.structs import replace

from roost_scheduler.core.displacement import displace
from roost_scheduler.core.models import copies
from roost_scheduler.core.models.objects import FAILED, LOADED, WANTED, Copy, Model, Version
from roost_scheduler.core.placement import eviction, ledger, offers, score
from roost_scheduler.core.placement.filters import not_crowded
from roost_scheduler.core.placement.offers import NOTHING, Leeway, Offer
from roost_scheduler.core.placement.waiting import Wait
from roost_scheduler.core.servers.objects import Occupant, Replica, power_of
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import load

# A version that has failed to load is likely to again, so it may take room from others only ever more rarely.
FORCE_PAUSE = 60
LONGEST_FORCE_PAUSE = 3600
# Copies beyond a minimum page out only what has gone unused for this long, or busy models would take turns.
UNUSED_SECONDS = 30


def staff(state: State, model: Model, version: Version) -> None:
    state.waiting.discard(version)
    state.timers.cancel(version)
    version.short = False
    if not (wanted := version.wanted):
        _shed(state, version, NOTHING)
        return

    held = state.is_held(version)
    if offers.is_met(version):
        version.displaced_by, version.short = "", wanted < version.minimum and not held
        return
    offer = _choose(state, model, version, held=held)
    _shed(state, version, offer)
    _place(state, version, offer)
    if offer.size == wanted:
        version.displaced_by = ""
    elif held and state.recovery:
        state.recovery.held[version] = None
    else:
        _wait(state, model, version)
    promising = offer.size - sum(copy.failures > 0 and copy.phase in WANTED for copy in version.copies)
    version.short = promising < version.minimum and not held


def _choose(state: State, model: Model, version: Version, *, held: bool) -> Offer:
    resting = state.now < version.retry_at
    may_be_busy = len(version.copies) != version.wanted or len(version.loaded) != version.wanted
    is_busy = may_be_busy and state.routing.gateways and load.queue_of(state, model.name) >= load.BUSY_QUEUE
    leeway = Leeway(not held and not (resting and version.crashes), not resting, load.heat(state) if is_busy else None)
    candidates = offers.offers_for(state.fleet, version, leeway)
    offer = offers.best(candidates, version)
    size = offer.size
    may_force = leeway.fresh and size < version.wanted and state.now >= _may_force_at(version)
    if may_force and (state.fleet.lowest_standing < _power(version) or _yielding_predecessor(model, version)):
        forced = offers.best([_with_clearings(state, model, version, each) for each in candidates], version)
        if forced.size > size and forced.size >= version.minimum:
            return forced
    # Part of a minimum is of use only to a version that takes traffic. For any other it would just tie up room.
    if size < version.minimum and version is not model.live:
        return offers.best([each.only_kept() for each in candidates], version)
    return offer


def _with_clearings(state: State, model: Model, version: Version, offer: Offer) -> Offer:
    demand, power, yielding = version.demand, _power(version), _yielding_predecessor(model, version)
    used_by = state.now - UNUSED_SECONDS if offer.size >= version.minimum else inf

    def worth(occupant: Occupant) -> float | None:
        if isinstance(occupant, Copy) and occupant.version.name == model.name:
            return -inf if occupant.version is yielding else None
        if occupant.standing == power - 1 and not (occupant.last_used <= used_by and _would_sleep(state, occupant)):
            return None
        return occupant.standing if occupant.standing < power else None

    taken = [*(copy.replica for copy in offer.kept), *offer.fresh, *offer.retries]
    rooms = {
        replica: ledger.room_soon(replica, replica.room)
        for replica in score.in_turn(list(offer.server.replicas.values()) if offer.server else [], version.name)
        if (replica.memory_below(power) or (yielding and yielding.key in replica.copies))
        and offers.is_vacant(replica, version)
    }
    sketch, clearings, label = eviction.Sketch(rooms, worth), [], demand.needs.spread_by

    def prospect(replica: Replica) -> eviction.Prospect:
        yields = yielding and yielding.key in replica.copies
        least_worth = -inf if yields else replica.lowest_to_give(demand.memory - sketch.rooms[replica].memory)
        zone = score.zone_of(replica, label)
        neighbours = sum(score.zone_of(each, label) == zone for each in taken) if label else 0
        return least_worth, neighbours, replica.id not in version.cached_on

    while len(taken) < version.wanted and (
        chosen := sketch.best(demand, {replica: prospect(replica) for replica in rooms if replica not in taken})
    ):
        clearings.append(chosen)
        sketch.take(chosen, demand)
        taken.append(chosen.replica)
    return replace(offer, clearings=clearings)


def _would_sleep(state: State, occupant: Occupant) -> bool:
    """An update under way is still wanted if it is paged out, and would page out the next in its turn."""
    return isinstance(occupant, Copy) and occupant.version is state.models[occupant.version.name].live


def _power(version: Version) -> int:
    return power_of(version.definition.deployment.priority)


def _yielding_predecessor(model: Model, version: Version) -> Version | None:
    """The old version gives up its room once only: a new one that then fails must not take it down again."""
    is_first_try = version is not model.live and not version.setbacks
    return model.live if version.definition.deployment.recreate and is_first_try else None


def _may_force_at(version: Version) -> float:
    if not version.setbacks:
        return 0
    return version.retry_at + min(LONGEST_FORCE_PAUSE, FORCE_PAUSE << (version.setbacks - 1))


def _place(state: State, version: Version, offer: Offer) -> None:
    for replica in (*offer.fresh, *offer.retries):
        copies.place(state, version, replica, replica.room)
        load.add_heat(state, version, replica)
    for clearing in offer.clearings:
        # Until it serves it holds all of its predecessor's room, so that if it fails that can come back.
        own = (each for each in clearing.victims if isinstance(each, Copy) and each.version.name == version.name)
        copies.place(state, version, clearing.replica, clearing.room, sum(each.booking.memory for each in own))
        by = f"model {version.name} version {version.number} (priority {version.definition.deployment.priority})"
        displace(state, clearing.victims, by)


def _shed(state: State, version: Version, offer: Offer) -> None:
    if len(offer.kept) == len(version.copies):
        return
    unreplaced = version.wanted - sum(copy.phase is LOADED for copy in offer.kept)
    kept = set(offer.kept)
    stand_ins = [copy for copy in version.loaded if copy not in kept]
    kept.update(sorted(stand_ins, key=_is_replaced)[:unreplaced])
    for copy in list(version.copies):
        # Failures are remembered for as long as there is a load left to try.
        if copy not in kept and (copy.phase in WANTED or (copy.phase is FAILED and not unreplaced)):
            copies.retire(state, copy)


def _is_replaced(copy: Copy) -> bool:
    return copy.replica.leaving or (copy.successor is not None and copy.successor.phase is LOADED)


def _wait(state: State, model: Model, version: Version) -> None:
    demand = version.demand
    fullest = (server.by_room[0][2] for server in state.fleet.suiting(demand.needs))
    room_would_help = demand.gpus > 0 or any(
        replica.room.memory < demand.memory or not_crowded(demand, replica, replica.room) for replica in fullest
    )
    yielding = _yielding_predecessor(model, version)
    memory = demand.memory - (yielding.demand.memory if yielding else 0)
    wait = Wait(demand.needs, _power(version), memory if room_would_help else None, version.requested)
    state.waiting.add(version, wait)
    state.moves.room_changed |= room_would_help
    if moments := [each for each in (version.retry_at, _may_force_at(version)) if each > state.now]:
        state.timers.set(version, moments[0], State.revisit)
