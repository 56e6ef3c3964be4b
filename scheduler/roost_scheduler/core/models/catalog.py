"""What users do to models: create, change, scale, roll back, delete."""

from msgspec.structs import replace

from roost_common import limits
from roost_common.words import count
from roost_scheduler.core.definitions import Content, Kind, ModelDefinition
from roost_scheduler.core.models import canary, copies, rollout, scaling
from roost_scheduler.core.models.objects import Model, Trial, Version
from roost_scheduler.core.outcome import Applied, Change, Conflict, Invalid, Unknown
from roost_scheduler.core.placement.resources import copy_demand
from roost_scheduler.core.records import Tombstone
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import routing

# Safely inside the 30 s within which a delete is promised to end.
DELETE_PATIENCE = 25


def current(state: State, name: str) -> Model | None:
    """The model, unless it is being deleted."""
    model = state.models.get(name)
    return None if model is None or model.deleted else model


def last_version(state: State, name: str) -> int:
    if model := state.models.get(name):
        return model.number
    return tombstone.version if (tombstone := state.tombstones.get(name)) else 0


def _classify(state: State, definition: ModelDefinition) -> Applied:
    name = definition.name
    model, last = current(state, name), last_version(state, name)
    if model is None:
        return Applied(Kind.MODEL, name, Change.CREATED, last + 1)
    if model.newest.definition.spec != definition.spec:
        return Applied(Kind.MODEL, name, Change.CHANGED, last + 1)
    same = model.newest.definition == definition and not model.newest.adopted_on
    return Applied(Kind.MODEL, name, Change.UNCHANGED if same else Change.CHANGED, last, kept_version=True)


def apply(state: State, definition: ModelDefinition) -> Applied:
    applied = _classify(state, definition)
    if applied.version > last_version(state, definition.name):
        update(state, definition, None, with_canary=True)
        return applied
    model = state.models[definition.name]
    if applied.change is Change.CHANGED:
        _redeploy(state, model, definition)
    if applied.change is Change.CHANGED or model.era != state.era:
        model.era = state.era
        edited(state, model)
    return applied


def update(
    state: State, definition: ModelDefinition, content: Content | None, *, with_canary: bool, why: str = ""
) -> None:
    """Makes the next version. With no `content`, that is whatever its first load finds."""
    model = add_version(state, definition, last_version(state, definition.name) + 1)
    version = model.newest
    version.content, model.era = content, state.era
    if with_canary and definition.deployment.canary and model.live and model.live.identity != version.identity:
        version.trial = Trial()
    edited(state, model)
    state.note(
        Kind.MODEL, model.name, "Applied", f"version {version.number}: {why}" if why else f"version {version.number}"
    )


def scale(state: State, name: str, replicas: int) -> Applied:
    model = _require(state, name)
    definition = model.newest.definition
    deployment = replace(definition.deployment, replicas=replicas)
    if problem := deployment.bounds_problem():
        raise Invalid(f"{name}: {problem}")
    if not deployment.autoscaling:
        return apply(state, replace(definition, deployment=deployment))
    # Only the planner's count is set, so that the manifest still reads as unchanged and does not undo this.
    scaling.set_count(state, model, replicas, "Scaled", f"to {replicas}, by request")
    edited(state, model)
    return Applied(Kind.MODEL, name, Change.CHANGED, model.number)


def roll_back(state: State, name: str) -> Applied:
    model = _require(state, name)
    newest, live = model.newest, model.live
    target = live if live and live.identity != newest.identity else model.previous
    if target is None:
        raise Conflict(f"{name} has no earlier version that served")
    definition = replace(newest.definition, spec=target.definition.spec)
    update(state, definition, target.content, with_canary=False, why=f"rolled back to version {target.number}")
    model.newest.is_rollback = True
    return Applied(Kind.MODEL, name, Change.CHANGED, model.number)


def delete(state: State, name: str) -> None:
    if (model := current(state, name)) is None:
        return
    model.deleted, model.live = True, None
    rollout.set_previous(state, model, None)
    for version in model.versions:
        rollout.retire_version(state, version)
    remember(state, Tombstone(name, model.number, state.era, state.now))
    state.outcome.writes[Kind.MODEL, name] = state.tombstones[name]
    state.timers.set(model, state.now + DELETE_PATIENCE, rollout.end)
    state.note(Kind.MODEL, name, "Deleted", "its copies are being unloaded")
    state.revisit(model.newest)


def edited(state: State, model: Model) -> None:
    state.edited[model] = None
    state.stale.queue(model.name)


def remember(state: State, tombstone: Tombstone) -> None:
    state.tombstones[tombstone.name] = tombstone
    if len(state.tombstones) > limits.TOMBSTONES:
        oldest, _ = state.tombstones.popitem(last=False)
        state.outcome.writes[Kind.MODEL, oldest] = None


def add_version(state: State, definition: ModelDefinition, number: int, adopted_on: str = "") -> Model:
    name = definition.name
    version = new_version(state, definition, number, adopted_on)
    if model := current(state, name):
        if definition.deployment.autoscaling:  # Even a sleeping model's update is loaded once, to see that it works.
            version.count = max(1, scaling.count_for(definition.deployment, model.serving))
        _supersede(state, model)
        model.versions.append(version)
        model.number = number
        if model.live and not version.count:
            model.live.count = 0
        return model
    if ending := state.models.get(name):
        rollout.end(state, ending)
    state.tombstones.pop(name, None)
    model = state.models[name] = Model(name, [version], state.era, number)
    return model


def new_version(state: State, definition: ModelDefinition, number: int, adopted_on: str) -> Version:
    demand, replicas = copy_demand(definition, adopted_on), definition.deployment.replicas
    return Version(
        number, definition, demand, next(state.serials), replicas, adopted_on, used_at=state.now, noted_at=state.now
    )


def _supersede(state: State, model: Model) -> None:
    """The newest version is about to have a successor. It stays only if it is what serves."""
    newest = model.newest
    if newest is model.live:
        return
    if newest.wanted and routing.falls_to_newest(state, model):
        rollout.make_live(state, model, newest)
    else:
        rollout.retire_version(state, newest)
        if model.live:
            model.live.concession = None


def _redeploy(state: State, model: Model, definition: ModelDefinition) -> None:
    newest = model.newest
    newest.adopted_on = ""
    is_redeployed = definition.deployment != newest.definition.deployment
    _redefine(state, newest, definition)
    # While an update is stuck, scaling has to reach the version that has the traffic. It stops only if the update does.
    if (live := model.live) and live is not newest and is_redeployed:
        before = live.count
        _redefine(state, live, replace(live.definition, deployment=definition.deployment))
        live.count = live.count or min(before, newest.count)
        if not before and not newest.setbacks:  # It was not serving, and there is no reason yet to fall back on it.
            live.count = 0
    scaling.restart_review(state, model)
    if definition.deployment.canary is None:
        canary.abandon(state, newest)
    replicas = count(definition.deployment.replicas, "replica")
    state.note(Kind.MODEL, model.name, "Applied", f"version {model.number}, {replicas}")


def _redefine(state: State, version: Version, definition: ModelDefinition) -> None:
    version.count = scaling.count_for(definition.deployment, version)
    version.definition = definition
    copies.rebook(state, version)


def _require(state: State, name: str) -> Model:
    if (model := current(state, name)) is None:
        raise Unknown(Kind.MODEL, name)
    return model
