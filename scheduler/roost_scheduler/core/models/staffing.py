"""Brings one version to its wanted number of copies, without giving up one that serves before its replacement does."""

from roost_scheduler.core.models import copies
from roost_scheduler.core.objects import FAILED, LOADED, LOADING, Copy, Version
from roost_scheduler.core.placement.offers import NOTHING, Offer, best_offer
from roost_scheduler.core.state import State


def staff(state: State, version: Version, *, is_live: bool) -> None:
    state.waiting.discard(version)
    state.timers.cancel(version)
    version.short = False
    wanted = version.wanted
    if not wanted:
        _shed(state, version, NOTHING, wanted)
        return

    held = is_held(state, version)
    resting = state.now < version.retry_at
    offer = best_offer(state.fleet, version, fresh=not held and not (resting and version.crashes), retries=not resting)
    # Part of a minimum is of use only to a version that takes traffic. For any other it would just tie up room.
    if offer.size < version.minimum and not is_live:
        offer = Offer(offer.kept, [], [])
    _shed(state, version, offer, wanted)
    for replica in offer.fresh + offer.retries:
        copies.load(state, version, replica)

    if held and state.recovery:
        if offer.size < wanted:
            state.recovery.held[version] = None
        return
    promising = len(offer.fresh) + sum(not copy.failures for copy in offer.kept)
    version.short = promising < version.minimum
    if offer.size < wanted:
        _wait(state, version, resting=resting)


def is_held(state: State, version: Version) -> bool:
    """Whether its copies may be on replicas that have not yet had the time to reconnect."""
    return state.recovery is not None and version.serial < state.recovery.first_serial


def _shed(state: State, version: Version, offer: Offer, wanted: int) -> None:
    if len(offer.kept) == len(version.copies):
        return
    unreplaced = wanted - sum(copy.phase is LOADED for copy in offer.kept)
    kept = set(offer.kept)
    stand_ins = [copy for copy in version.loaded if copy not in kept]
    kept.update(sorted(stand_ins, key=_is_leaving)[:unreplaced])
    for copy in list(version.copies):
        # Failures are remembered for as long as there is a load left to try.
        if copy not in kept and (copy.phase in (LOADED, LOADING) or (copy.phase is FAILED and not unreplaced)):
            copies.retire(state, copy)


def _is_leaving(copy: Copy) -> bool:
    return copy.replica.leaving


def _wait(state: State, version: Version, *, resting: bool) -> None:
    demand = version.demand
    fullest = (server.by_room[0][2] for server in state.fleet.suiting(demand.needs))
    state.waiting.add(version, room_would_help=any(replica.free_memory < demand.memory for replica in fullest))
    if resting:
        state.timers.set(version, version.retry_at, State.revisit)
