"""The life of one copy: from the order to load it until its replica is rid of it."""

from msgspec.structs import replace

from roost_scheduler.core.definitions import Kind, ModelDefinition
from roost_scheduler.core.models import caches
from roost_scheduler.core.models.objects import (
    FAILED,
    GOING,
    LOADED,
    LOADING,
    RESERVED,
    UNLOADING,
    WITHDRAWN,
    Copy,
    Phase,
    Version,
)
from roost_scheduler.core.outcome import Order
from roost_scheduler.core.placement import ledger
from roost_scheduler.core.placement.resources import Room, booking_in, copy_demand
from roost_scheduler.core.routes import Endpoint
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State
from roost_scheduler.core.timers import backoff

LOAD_PATIENCE = 600
RETRY_CAP = 30
MOST_SETBACKS = 7  # Each is a write to the store, and more would change nothing.
REQUEST_PATIENCE = 30
ROOM_CHECK_SECONDS = 5


def place(state: State, version: Version, replica: Replica, room: Room, at_least: int = 0) -> Copy:
    """Books a copy in `room`, which the replica has or will have. The load starts when the room is really there."""
    copy = replica.copies.get(version.key) or add(state, version, replica)
    booking = booking_in(room, version.demand, replica.profile)
    if at_least > booking.memory:
        booking = replace(booking, memory=at_least)
    ledger.book(state, copy, booking, version.standing)
    copy.sheltered, copy.successor = version.pageable, None
    if replica.room.covers(copy.booking):
        load(state, copy)
    else:
        enter(state, copy, RESERVED)
        replica.promised[copy] = None
        state.timers.set(copy, state.now + ROOM_CHECK_SECONDS, _check_room)
    return copy


def load(state: State, copy: Copy) -> None:
    version = copy.version
    enter(state, copy, LOADING)
    copy.knew_content = version.content is not None
    copy.sized = 0 < version.size <= copy.booking.memory
    _order(state, copy, next(state.tickets))
    await_progress(state, copy)
    if not copy.failures:  # Retries go on for ever, and would crowd all else out of the history.
        state.note(Kind.MODEL, version.name, "Placed", f"version {version.number} is loading on {copy.replica.id}")


def rebook(state: State, version: Version) -> None:
    """The version's size or its deployment has changed."""
    version.demand = copy_demand(version.definition, version.adopted_on, version.size, version.learned)
    for copy in version.copies:
        if copy.phase is not FAILED:
            ledger.book(state, copy, replace(copy.booking, memory=version.demand.memory), version.standing)


def stray(definition: ModelDefinition, number: int) -> Version:
    """Stands in for a version that a replica holds and nobody wants."""
    return Version(number, definition, copy_demand(definition), serial=0, count=0, retired=True)


def retire(state: State, copy: Copy) -> None:
    """Gets rid of a copy, its route first."""
    if copy.phase in (FAILED, RESERVED):
        forget(state, copy)
    elif copy.phase is LOADED and state.routing.gateways:
        enter(state, copy, WITHDRAWN)
        state.routing.unpublished.append(copy)
    elif copy.phase in (LOADED, LOADING):
        unload(state, copy)


def let_requests_end(state: State, copy: Copy) -> None:
    """The gateways have dropped a withdrawn copy; it goes once the requests that it still has are answered."""
    if copy.phase is not WITHDRAWN:
        return
    endpoint = _endpoint(copy)
    if state.routing.gateways and state.routing.finishing.setdefault(endpoint, copy) is copy:
        state.outcome.unrouted.append(endpoint)
        state.timers.set(copy, state.now + REQUEST_PATIENCE, unload)
    else:
        unload(state, copy)


def unload(state: State, copy: Copy, *, cache: bool = True) -> None:
    enter(state, copy, UNLOADING)
    copy.ticket, copy.unloads_sent = next(state.tickets), 0
    version = copy.version
    copy.to_cache = cache and not copy.failures and caches.is_worth_keeping(version)
    send_unload(state, copy)
    state.announce(copy.version)


def forget(state: State, copy: Copy) -> None:
    """Strikes a copy from the ledger."""
    ledger.release(state, copy)
    del copy.replica.copies[copy.version.key]
    copy.replica.weight -= copy.weight
    detach(state, copy)


def detach(state: State, copy: Copy) -> None:
    """Parts a copy from its version. Enough by itself when the replica's whole ledger goes."""
    enter(state, copy, FAILED)
    copy.version.copies.remove(copy)


def _check_room(state: State, copy: Copy) -> None:
    if ledger.will_be_clear(copy):
        state.timers.set(copy, state.now + ROOM_CHECK_SECONDS, _check_room)
    else:
        forget(state, copy)
        state.revisit(copy.version)


def await_progress(state: State, copy: Copy) -> None:
    state.timers.set(copy, state.now + LOAD_PATIENCE, _give_up_load)


def _give_up_load(state: State, copy: Copy) -> None:
    count_failure(state, copy, f"the load made no progress for {LOAD_PATIENCE // 60} minutes")
    unload(state, copy)
    state.revisit(copy.version)


def count_failure(state: State, copy: Copy, error: str, details: str = "") -> None:
    version = copy.version
    if not copy.failures or error != copy.error:
        message = f"version {version.number} on {copy.replica.id}: {error}"
        state.note(Kind.MODEL, version.name, "LoadFailed", message, warning=True)
    copy.failures += 1
    version.setbacks = min(version.setbacks + 1, MOST_SETBACKS)
    copy.error, copy.details = error, details
    version.retry_at = state.now + backoff(copy.failures, RETRY_CAP)


def send_unload(state: State, copy: Copy) -> None:
    copy.unloads_sent += 1
    copy.unload_refused = False
    _order(state, copy, copy.ticket)
    state.timers.set(copy, state.now + RETRY_CAP, send_unload)


def add(state: State, version: Version, replica: Replica) -> Copy:
    weight, address = version.definition.weight, replica.profile.address
    copy = Copy(replica=replica, version=version, phase=FAILED, since=state.now, address=address, weight=weight)
    replica.copies[version.key] = copy
    replica.weight += weight
    version.copies.append(copy)
    return copy


def enter(state: State, copy: Copy, phase: Phase) -> None:
    """Whatever the copy waited for in its last phase, it waits for no longer."""
    if copy.phase is WITHDRAWN and state.routing.finishing.get(endpoint := _endpoint(copy)) is copy:
        del state.routing.finishing[endpoint]
    state.timers.cancel(copy)
    copy.replica.promised.pop(copy, None)
    if phase in GOING:
        copy.replica.outgoing[copy] = None
    elif copy.phase in GOING:
        del copy.replica.outgoing[copy]
    gain = (phase is LOADED) - (copy.phase is LOADED)
    copy.phase, copy.since = phase, state.now
    if gain:
        copy.replica.loaded += gain
        copy.version.loaded = tuple([each for each in copy.version.copies if each.phase is LOADED])
    state.outcome.servers[copy.replica.id.server] = None


def _order(state: State, copy: Copy, ticket: int) -> None:
    copy.ticket = ticket
    version, booking = copy.version, copy.booking
    order = Order(
        copy.phase is LOADING,
        version.definition,
        version.number,
        ticket,
        booking.memory,
        copy.sized,
        booking.devices,
        copy.to_cache,
        version.content,
    )
    state.outcome.orders[copy.replica.session].append(order)


def _endpoint(copy: Copy) -> Endpoint:
    return Endpoint(copy.version.name, copy.version.number, copy.address)
