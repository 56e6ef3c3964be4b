"""Reconciles one model: which version takes traffic, what each should hold, and what follows from that."""

from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.models import caches, canary, copies, handover, scaling
from roost_scheduler.core.models.objects import WANTED, Model, ModelState, Version
from roost_scheduler.core.models.staffing import staff
from roost_scheduler.core.models.status import reason_for, state_of
from roost_scheduler.core.placement import ledger
from roost_scheduler.core.records import ModelRecord, VersionRecord
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import load, routing


def reconcile(state: State, model: Model) -> None:
    newest = model.newest
    staff(state, model, newest)
    if newest is not model.live and not model.deleted and handover.advance(state, model):
        make_live(state, model, newest)
        if newest.short:  # A live version takes whatever copies it can get.
            staff(state, model, newest)
    elif _is_stuck_undo(model):
        _fall_back(state, model)
    for version in model.versions[-2::-1]:
        staff(state, model, version)
    if len(model.versions) > 1:
        model.versions = [each for each in model.versions if each is model.newest or each.copies or not each.retired]

    scaling.update_planner(state, model)
    routing.route_model(state, model)
    state.outcome.models[model.name] = model.number
    if not model.deleted:
        _store(state, model)
        _note_state(state, model)
    elif not any(version.copies for version in model.versions):
        end(state, model)


def retire_version(state: State, version: Version) -> None:
    version.retired = True
    if not version.is_rollback_target:
        caches.drop_all(state, version)
    version.noted_at = state.now
    canary.abandon(state, version)


def make_live(state: State, model: Model, version: Version) -> None:
    if old := model.live:
        if old.identity != version.identity:
            set_previous(state, model, old)
        retire_version(state, old)
    canary.abandon(state, version)
    model.live = version
    if version.pageable:  # From now on it may be paged out.
        for copy in version.copies:
            ledger.room_freed(state, copy.replica)


def set_previous(state: State, model: Model, version: Version | None) -> None:
    if model.previous:
        caches.drop_all(state, model.previous)
    model.previous = version
    if version:
        version.is_rollback_target = True


def end(state: State, model: Model) -> None:
    """Ends a deletion. Copies that are still unloading stay on their replicas' ledgers."""
    state.timers.cancel(model)
    for version in model.versions:
        staff(state, model, version)
    scaling.update_planner(state, model)
    load.forget(state, model.name)
    del state.models[model.name]
    routing.publish_model(state, model.name)
    state.outcome.models[model.name] = model.number
    unconfirmed = ", ".join(str(copy.replica.id) for version in model.versions for copy in version.copies)
    message = f"deleted; the unload goes on at {unconfirmed}" if unconfirmed else "deleted"
    state.note(Kind.MODEL, model.name, ModelState.TERMINATED, message)


def _is_stuck_undo(model: Model) -> bool:
    """Whether the newest version only asks for what serves already, and there is no room to load that again."""
    newest, live = model.newest, model.live
    return (
        newest.short
        and live is not None
        and live is not newest
        and newest.definition.spec == live.definition.spec
        and newest.has(live.content)
        and len(live.loaded) >= live.minimum
        and not (newest.remark or newest.failures or any(copy.phase in WANTED for copy in newest.copies))
    )


def _fall_back(state: State, model: Model) -> None:
    """The live version stands in for the newest from now on, under the newest's number."""
    undo, live = model.newest, model.live
    assert live is not None
    live.definition, live.count = undo.definition, undo.count
    copies.rebook(state, live)
    retire_version(state, undo)
    model.versions.remove(live)
    model.versions.append(live)
    live.noted = None
    staff(state, model, live)
    message = f"version {model.number} is the same as {live.number} and has no room beside it, so it keeps those copies"
    state.note(Kind.MODEL, model.name, "Reused", message)


def store_unreconciled(state: State) -> None:
    """A caller is answered after this batch, even if its model's turn comes in a later one."""
    for model in state.edited:
        if model.name in state.stale and not model.deleted:
            _store(state, model)
    state.edited.clear()


def _store(state: State, model: Model) -> None:
    """Compares records rather than tracking changes, so that no change can be forgotten."""
    record = record_of(state, model)
    if record != model.stored:
        model.stored = state.outcome.writes[Kind.MODEL, model.name] = record


def record_of(state: State, model: Model) -> ModelRecord:
    versions = tuple([_version_record(state, version) for version in model.versions if not version.retired])
    target = model.previous
    previous = VersionRecord(target.number, target.definition, 0, content=target.content) if target else None
    number = 0 if model.number == model.newest.number else model.number
    return ModelRecord(versions, model.era, model.live.number if model.live else 0, previous, number)


def _version_record(state: State, version: Version) -> VersionRecord:
    return VersionRecord(
        version.number,
        version.definition,
        version.count,
        routed_to=tuple(routing.destinations(state, version).items()),
        adopted_on=version.adopted_on,
        canary_step=version.trial.step if version.trial else None,
        rejection=version.trial.rejection if version.trial else "",
        size=version.size,
        measured=version.measured,
        content=version.content,
        learned=version.learned,
        remark=version.remark,
        setbacks=version.setbacks,
        is_rollback=version.is_rollback,
    )


def _note_state(state: State, model: Model) -> None:
    version = model.newest
    now = state_of(state, version, assume_routed=True)
    if now is version.noted:
        return
    version.noted, version.noted_at = now, state.now
    if now is not ModelState.PROGRESSING:
        reason = reason_for(state, model, version, now)
        message = f"version {model.number}: {reason}" if reason else f"version {model.number}"
        state.note(Kind.MODEL, model.name, now, message, warning=now in (ModelState.FAILED, ModelState.SCHEDULE_FAILED))
