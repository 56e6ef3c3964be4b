"""What agents say about their copies, and what follows from it."""

from msgspec.structs import replace

from roost_common import limits
from roost_common.words import size
from roost_scheduler.core.definitions import Kind, ModelDefinition, Spec
from roost_scheduler.core.events import Condition, Holding, Report
from roost_scheduler.core.models import caches, copies
from roost_scheduler.core.models.objects import (
    FAILED,
    LOADED,
    LOADING,
    UNLOADING,
    WITHDRAWN,
    Copy,
    Version,
)
from roost_scheduler.core.placement import ledger
from roost_scheduler.core.placement.resources import booking_on, copy_demand
from roost_scheduler.core.routes import Address
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State
from roost_scheduler.core.timers import backoff

# A crash takes other models down too, so it is retried more rarely, and forgiven only after a long run.
CRASH_CAP = 300
SHELTER_SECONDS = 0.25


def enter_holding(state: State, version: Version, replica: Replica, holding: Holding) -> Copy:
    """Enters in the ledger a copy that an agent already holds."""
    copy = copies.add(state, version, replica)
    copy.ticket = holding.ticket
    ledger.book(state, copy, booking_on(holding.gpus, version.demand, replica.profile), version.standing)
    copies.enter(state, copy, LOADED if holding.condition is Condition.LOADED else LOADING)
    _locate(copy, holding.ports)
    version.content = version.content or holding.content
    _measure(state, copy, holding.memory)
    if holding.condition is Condition.UNLOADING:
        copies.unload(state, copy)
    elif holding.condition is Condition.LOADING:
        copies.await_progress(state, copy)
    state.revisit(version)
    return copy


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
            copies.await_progress(state, copy)
            return
        case Condition.LOADED:
            _on_loaded(state, copy, report)
        case Condition.NEEDS_ROOM:
            _on_estimate(state, copy, report.memory)
        case Condition.FAILED | Condition.CONTENT_GONE:
            _on_failed(state, copy, report)
        case Condition.LOST:
            copies.forget(state, copy)
    state.revisit(copy.version)


def _on_loaded(state: State, copy: Copy, report: Report) -> None:
    version = copy.version
    if not version.has(report.content):
        if copy.knew_content:
            copies.count_failure(state, copy, "the agent loaded other content than it was told to")
        # Otherwise two first loads raced with a change at the source. This one is done again, with the winner's.
        copies.unload(state, copy, cache=False)
        return
    version.content = version.content or report.content
    copies.enter(state, copy, LOADED)
    copy.failures, copy.error, copy.details = 0, "", ""
    _locate(copy, report.ports)
    _measure(state, copy, report.memory)
    version.setbacks = 0
    if copy.booking.memory > version.demand.memory:  # It was holding room for the version that it replaces.
        ledger.book(state, copy, replace(copy.booking, memory=version.demand.memory), version.standing)
    if copy.sheltered:
        state.timers.set(copy, state.now + SHELTER_SECONDS, _end_shelter)


def _on_failed(state: State, copy: Copy, report: Report) -> None:
    version = copy.version
    copies.count_failure(state, copy, report.error or "the agent gave no reason", report.details)
    _on_gone(state, copy)
    if report.requirements:
        version.learned = report.requirements
        copies.rebook(state, version)
    if report.condition is Condition.CONTENT_GONE and copy.knew_content:
        state.orphaned[version] = None


def _on_estimate(state: State, copy: Copy, estimate: int) -> None:
    version = copy.version
    if copy.sized or not estimate:
        copies.count_failure(state, copy, "the agent asked for more memory than its own estimate")
        _on_gone(state, copy)
        return
    copies.forget(state, copy)
    caches.kept(state, version, copy.replica)
    if not version.size:
        version.size = estimate
        # Copies that are loading elsewhere will get the same answer, and must not be booked where it does not fit.
        version.demand = copy_demand(version.definition, version.adopted_on, estimate, version.learned)


def _on_unload_report(state: State, copy: Copy, report: Report) -> None:
    version = copy.version
    if report.condition is Condition.UNLOADED:
        _on_gone(state, copy)
        if copy.to_cache:
            caches.kept(state, version, copy.replica)
    elif report.condition is Condition.UNLOAD_FAILED and not copy.unload_refused:
        copy.unload_refused = True
        if not copy.failures:
            copy.error = report.error
        state.timers.set(copy, state.now + backoff(copy.unloads_sent, copies.RETRY_CAP), copies.send_unload)
        message = f"version {version.number} on {copy.replica.id}: {report.error}"
        if copy.unloads_sent == 1:
            state.note(Kind.MODEL, version.name, "UnloadFailed", message, warning=True)
    state.revisit(version)


def _on_loss_report(state: State, copy: Copy, report: Report) -> None:
    version = copy.version
    if report.condition is Condition.LOST:
        copies.forget(state, copy)
        if version.content:  # Its agent keeps the artifact, which may be the last there is of that content.
            caches.kept(state, version, copy.replica)
        message = f"version {version.number} on {copy.replica.id}: {report.error or 'its server stopped'}"
        state.note(Kind.MODEL, version.name, "CopyLost", message)
    elif report.condition is Condition.FAILED:
        version.crashes = 1 if state.now - copy.since > CRASH_CAP else version.crashes + 1
        copies.count_failure(state, copy, report.error or "it crashed its server", report.details)
        version.retry_at = state.now + backoff(version.crashes, CRASH_CAP)
        _on_gone(state, copy)
    state.revisit(version)


def _unload_latecomer(state: State, replica: Replica, report: Report, copy: Copy | None) -> None:
    """Seldon's agents can finish a load after answering its unload, so an unexpected copy may be real."""
    if copy is None:
        known = report.model in state.models or report.model in state.tombstones
        if not known or len(replica.copies) >= limits.COPIES_PER_REPLICA:
            return
        copy = copies.add(state, copies.stray(ModelDefinition(report.model, Spec(b"")), report.version), replica)
    ledger.book(state, copy, booking_on((), copy.version.demand, replica.profile), copy.version.standing)
    copies.unload(state, copy)


def _locate(copy: Copy, ports: tuple[int, int] | None) -> None:
    own = copy.replica.profile.address
    copy.address = Address(own.host, *ports) if ports else own


def _measure(state: State, copy: Copy, memory: int) -> None:
    """The first measurement replaces the estimate, and the largest stands."""
    version = copy.version
    memory = min(memory, copy.replica.profile.memory)
    if memory and (not version.measured or memory > version.size):
        version.size, version.measured = memory, True
        was_overbooked = copy.replica.room.memory < 0
        copies.rebook(state, version)
        if copy.replica.room.memory < 0 and not (was_overbooked or copy.replica.promised):
            message = f"{copy.replica.id} is overbooked: {version.name} turned out to take {size(memory)}"
            state.note(Kind.SERVER, copy.replica.id.server, "Overbooked", message, warning=True)


def _end_shelter(state: State, copy: Copy) -> None:
    copy.sheltered = False
    ledger.room_freed(state, copy.replica)


def _on_gone(state: State, copy: Copy) -> None:
    """Nothing of the copy is left on its replica. Its failures are worth keeping while its version is wanted."""
    if copy.failures and not copy.version.retired:
        ledger.release(state, copy)
        copies.enter(state, copy, FAILED)
    else:
        copies.forget(state, copy)
