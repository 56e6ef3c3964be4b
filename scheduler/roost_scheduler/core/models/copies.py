"""The life of one copy: from the order to load it until its replica is rid of it."""

from roost_common import limits
from roost_scheduler.core.definitions import Kind, ModelDefinition, Spec
from roost_scheduler.core.events import Condition, Holding, Report
from roost_scheduler.core.models import caches
from roost_scheduler.core.models.objects import (
    FAILED,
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
from roost_scheduler.core.placement.resources import Room, booking_in, booking_on, copy_demand
from roost_scheduler.core.routes import Address, Endpoint
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State
from roost_scheduler.core.timers import backoff

LOAD_PATIENCE = 600
RETRY_CAP = 30
REQUEST_PATIENCE = 30
# A crash takes other models down too, so it is retried more rarely, and forgiven only after a long run.
CRASH_CAP = 300
ROOM_CHECK_SECONDS = 5
SHELTER_SECONDS = 0.25


def place(state: State, version: Version, replica: Replica, room: Room) -> Copy:
    """Books a copy in `room`, which the replica has or will have. The load starts when the room is really there."""
    copy = replica.copies.get(version.key) or _add(state, version, replica)
    ledger.book(state, copy, booking_in(room, version.demand, replica.profile), version.standing)
    copy.sheltered, copy.successor = version.pageable, None
    if replica.room.covers(copy.booking):
        load(state, copy)
    else:
        _enter(state, copy, RESERVED)
        replica.promised[copy] = None
        state.timers.set(copy, state.now + ROOM_CHECK_SECONDS, _check_room)
    return copy


def load(state: State, copy: Copy) -> None:
    version = copy.version
    _enter(state, copy, LOADING)
    copy.knew_content = version.content is not None
    copy.sized = 0 < version.size <= copy.booking.memory
    _order(state, copy, next(state.tickets))
    _await_progress(state, copy)
    state.note(Kind.MODEL, version.name, "Placed", f"version {version.number} is loading on {copy.replica.id}")


def take_over(state: State, version: Version, replica: Replica, holding: Holding) -> Copy:
    """Enters in the ledger a copy that an agent already holds."""
    copy = _add(state, version, replica)
    copy.ticket = holding.ticket
    ledger.book(state, copy, booking_on(holding.gpus, version.demand, replica.profile), version.standing)
    _enter(state, copy, LOADED if holding.condition is Condition.LOADED else LOADING)
    _locate(copy, holding.ports)
    version.content = version.content or holding.content
    _measure(state, copy, holding.memory)
    if holding.condition is Condition.UNLOADING:
        unload(state, copy)
    elif holding.condition is Condition.LOADING:
        _await_progress(state, copy)
    state.revisit(version)
    return copy


def rebook(state: State, version: Version) -> None:
    """The version's size or its deployment has changed."""
    version.demand = copy_demand(version.definition, version.adopted_on, version.size, version.learned)
    for copy in version.copies:
        if copy.phase is not FAILED:
            ledger.book(state, copy, copy.booking._replace(memory=version.demand.memory), version.standing)


def stray(definition: ModelDefinition, number: int) -> Version:
    """Stands in for a version that a replica holds and nobody wants."""
    return Version(number, definition, copy_demand(definition), serial=0, count=0, retired=True)


def retire(state: State, copy: Copy) -> None:
    """Gets rid of a copy, its route first."""
    if copy.phase in (FAILED, RESERVED):
        forget(state, copy)
    elif copy.phase is LOADED and state.routing.gateways:
        _enter(state, copy, WITHDRAWN)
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
    _enter(state, copy, UNLOADING)
    copy.ticket, copy.unloads_sent = next(state.tickets), 0
    version = copy.version
    copy.to_cache = cache and not copy.failures and caches.is_worth_keeping(version)
    _send_unload(state, copy)
    state.announce(copy.version)


def forget(state: State, copy: Copy) -> None:
    """Strikes a copy from the ledger."""
    ledger.release(state, copy)
    del copy.replica.copies[copy.version.key]
    copy.replica.weight -= copy.weight
    detach(state, copy)


def detach(state: State, copy: Copy) -> None:
    """Parts a copy from its version. Enough by itself when the replica's whole ledger goes."""
    _enter(state, copy, FAILED)
    copy.version.copies.remove(copy)


def on_report(state: State, replica: Replica, report: Report) -> None:
    """Acts on a report only if it answers the latest order, so that a late or repeated one does nothing."""
    copy = replica.copies.get((report.model, report.version))
    if report.ticket is None and report.condition is Condition.LOADED and (copy is None or copy.phase is FAILED):
        _unload_latecomer(state, replica, report, copy)
    if copy is None or report.ticket not in (None, copy.ticket):
        return
    if copy.phase is LOADING:
        _on_load_report(state, copy, report)
    elif copy.phase is UNLOADING:
        _on_unload_report(state, copy, report)
    elif copy.phase in (LOADED, WITHDRAWN) and report.ticket is not None:
        _on_loss_report(state, copy, report)


def _on_load_report(state: State, copy: Copy, report: Report) -> None:
    match report.condition:
        case Condition.LOADING:
            _await_progress(state, copy)
            return
        case Condition.LOADED:
            _on_loaded(state, copy, report)
        case Condition.NEEDS_ROOM:
            _on_estimate(state, copy, report.memory)
        case Condition.FAILED | Condition.CONTENT_GONE:
            _on_failed(state, copy, report)
        case Condition.LOST:
            forget(state, copy)
    state.revisit(copy.version)


def _on_loaded(state: State, copy: Copy, report: Report) -> None:
    version = copy.version
    if not version.has(report.content):
        if copy.knew_content:
            _count_failure(state, copy, "the agent loaded other content than it was told to")
        # Otherwise two first loads raced with a change at the source. This one is done again, with the winner's.
        unload(state, copy, cache=False)
        return
    version.content = version.content or report.content
    _enter(state, copy, LOADED)
    copy.failures, copy.error, copy.details = 0, "", ""
    _locate(copy, report.ports)
    _measure(state, copy, report.memory)
    if copy.sheltered:
        state.timers.set(copy, state.now + SHELTER_SECONDS, _end_shelter)


def _on_failed(state: State, copy: Copy, report: Report) -> None:
    version = copy.version
    _count_failure(state, copy, report.error or "the agent gave no reason", report.details)
    _rest(state, copy)
    if report.requirements:
        version.learned = report.requirements
        rebook(state, version)
    if report.condition is Condition.CONTENT_GONE and copy.knew_content:
        state.orphaned[version] = None


def _on_estimate(state: State, copy: Copy, estimate: int) -> None:
    version = copy.version
    if copy.sized or not estimate:
        _count_failure(state, copy, "the agent asked for more memory than its own estimate")
        _rest(state, copy)
        return
    forget(state, copy)
    caches.kept(state, version, copy.replica)
    if not version.size:
        version.size = estimate
        # Copies that are loading elsewhere will get the same answer, and must not be booked where it does not fit.
        version.demand = copy_demand(version.definition, version.adopted_on, estimate, version.learned)


def _locate(copy: Copy, ports: tuple[int, int] | None) -> None:
    own = copy.replica.profile.address
    copy.address = Address(own.host, *ports) if ports else own


def _measure(state: State, copy: Copy, memory: int) -> None:
    """The first measurement replaces the estimate, and the largest stands."""
    version = copy.version
    memory = min(memory, copy.replica.profile.memory)
    if memory and (not version.measured or memory > version.size):
        version.size, version.measured = memory, True
        rebook(state, version)


def _end_shelter(state: State, copy: Copy) -> None:
    copy.sheltered = False
    ledger.room_freed(state, copy.replica)


def _check_room(state: State, copy: Copy) -> None:
    if ledger.will_be_clear(copy):
        state.timers.set(copy, state.now + ROOM_CHECK_SECONDS, _check_room)
    else:
        forget(state, copy)
        state.revisit(copy.version)


def _on_unload_report(state: State, copy: Copy, report: Report) -> None:
    version = copy.version
    if report.condition is Condition.UNLOADED:
        _rest(state, copy)
        if copy.to_cache:
            caches.kept(state, version, copy.replica)
    elif report.condition is Condition.UNLOAD_FAILED and not copy.unload_refused:
        copy.unload_refused = True
        if not copy.failures:
            copy.error = report.error
        state.timers.set(copy, state.now + backoff(copy.unloads_sent, RETRY_CAP), _send_unload)
        message = f"version {version.number} on {copy.replica.id}: {report.error}"
        state.note(Kind.MODEL, version.name, "UnloadFailed", message, warning=True)
    state.revisit(version)


def _on_loss_report(state: State, copy: Copy, report: Report) -> None:
    version = copy.version
    if report.condition is Condition.LOST:
        forget(state, copy)
        message = f"version {version.number} on {copy.replica.id}: {report.error or 'its server stopped'}"
        state.note(Kind.MODEL, version.name, "CopyLost", message)
    elif report.condition is Condition.FAILED:
        version.crashes = 1 if state.now - copy.since > CRASH_CAP else version.crashes + 1
        _count_failure(state, copy, report.error or "it crashed its server", report.details)
        version.retry_at = state.now + backoff(version.crashes, CRASH_CAP)
        _rest(state, copy)
    state.revisit(version)


def _unload_latecomer(state: State, replica: Replica, report: Report, copy: Copy | None) -> None:
    """Seldon's agents can finish a load after answering its unload, so an unexpected copy may be real."""
    if copy is None:
        known = report.model in state.models or report.model in state.tombstones
        if not known or len(replica.copies) >= limits.COPIES_PER_REPLICA:
            return
        copy = _add(state, stray(ModelDefinition(report.model, Spec(b"")), report.version), replica)
    ledger.book(state, copy, booking_on((), copy.version.demand, replica.profile), copy.version.standing)
    unload(state, copy)


def _await_progress(state: State, copy: Copy) -> None:
    state.timers.set(copy, state.now + LOAD_PATIENCE, _give_up_load)


def _give_up_load(state: State, copy: Copy) -> None:
    _count_failure(state, copy, f"the load made no progress for {LOAD_PATIENCE // 60} minutes")
    unload(state, copy)
    state.revisit(copy.version)


def _count_failure(state: State, copy: Copy, error: str, details: str = "") -> None:
    version = copy.version
    copy.failures += 1
    copy.error, copy.details = error, details
    version.retry_at = state.now + backoff(copy.failures, RETRY_CAP)
    message = f"version {version.number} on {copy.replica.id}: {error}"
    state.note(Kind.MODEL, version.name, "LoadFailed", message, warning=True)


def _rest(state: State, copy: Copy) -> None:
    """Nothing of the copy is left on its replica. Its failures are worth keeping while its version is wanted."""
    if copy.failures and not copy.version.retired:
        ledger.release(state, copy)
        _enter(state, copy, FAILED)
    else:
        forget(state, copy)


def _send_unload(state: State, copy: Copy) -> None:
    copy.unloads_sent += 1
    copy.unload_refused = False
    _order(state, copy, copy.ticket)
    state.timers.set(copy, state.now + RETRY_CAP, _send_unload)


def _add(state: State, version: Version, replica: Replica) -> Copy:
    weight, address = version.definition.weight, replica.profile.address
    copy = Copy(replica=replica, version=version, phase=FAILED, since=state.now, address=address, weight=weight)
    replica.copies[version.key] = copy
    replica.weight += weight
    version.copies.append(copy)
    return copy


def _enter(state: State, copy: Copy, phase: Phase) -> None:
    """Whatever the copy waited for in its last phase, it waits for no longer."""
    if copy.phase is WITHDRAWN and state.routing.finishing.get(endpoint := _endpoint(copy)) is copy:
        del state.routing.finishing[endpoint]
    state.timers.cancel(copy)
    copy.replica.promised.pop(copy, None)
    copy.replica.loaded += (phase is LOADED) - (copy.phase is LOADED)
    copy.phase, copy.since = phase, state.now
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
