"""A model's status is derived here from what is wanted and what is. It is never assigned."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from roost_common.words import count
from roost_scheduler.core.models import canary
from roost_scheduler.core.models.objects import (
    FAILED,
    LOADED,
    LOADING,
    RESERVED,
    WITHDRAWN,
    Copy,
    Model,
    ModelState,
    Version,
)
from roost_scheduler.core.placement.verdicts import why_no_copies
from roost_scheduler.core.state import State

_NAMED_REPLICAS = 5
_NAMED_ERRORS = 2
_PASSING = (ModelState.PROGRESSING, ModelState.TERMINATING)


class Status(NamedTuple):
    state: ModelState
    reason: str
    available: int
    unavailable: int
    server: str
    traffic_percent: int


def status_of(state: State, model: Model, version: Version) -> Status:
    model_state = state_of(state, version)
    available = len(version.loaded)
    shares = [target.weight for target in model.route.targets if target.version == version.number]
    reason = reason_for(state, model, version, model_state)
    return Status(model_state, reason, available, max(0, version.wanted - available), server_of(version), sum(shares))


def state_of(state: State, version: Version, *, assume_routed: bool = False) -> ModelState:
    if version.retired:
        return ModelState.TERMINATING
    if version.trial and version.trial.rejection:
        return ModelState.FAILED
    if not version.wanted:
        return ModelState.SCALED_DOWN
    if len(version.loaded) >= version.minimum:
        is_routed = version.routed_at is not None if assume_routed else state.routing.reaches(version)
        return ModelState.AVAILABLE if is_routed else ModelState.PROGRESSING
    if version.short and version.failures:
        return ModelState.FAILED
    return ModelState.SCHEDULE_FAILED if version.short and version in state.waiting else ModelState.PROGRESSING


def is_passing(state: State, model: Model) -> bool:
    """Whether its state ends by itself, as soon as agents and gateways have done what they were told."""
    return state_of(state, model.newest) in _PASSING


def is_rolled_out(state: State, model: Model) -> bool:
    """Whether the newest version is all that the model is, for the gateways too."""
    newest = model.newest
    if state_of(state, newest) not in (ModelState.AVAILABLE, ModelState.SCALED_DOWN):
        return False
    if len(model.versions) == 1:
        return True
    routed = (copy for version in model.versions[:-1] for copy in version.copies if copy.phase in (LOADED, WITHDRAWN))
    return not any(routed) and (newest is model.live or not (model.live and model.live.wanted))


def server_of(version: Version) -> str:
    """While a version moves between servers, the one that it serves from."""
    best = version.loaded or [copy for copy in version.copies if copy.phase is LOADING] or version.copies
    return best[0].replica.id.server if best else ""


def reason_for(state: State, model: Model, version: Version, model_state: ModelState) -> str:
    if model_state is ModelState.TERMINATING:
        return _unloading(version)
    if model_state is ModelState.SCALED_DOWN:
        return "asleep: the next request wakes it" if model.wakes_on_request else "replicas is 0"
    if version.trial and version.trial.rejection:
        reasons = [version.trial.rejection]
    else:
        reasons = _shortfalls(state, version, model_state)
    if (live := model.live) and live is not version:
        if not live.loaded and [target.version for target in model.route.targets] == [version.number]:
            reasons.append(f"it takes all the traffic while version {live.number} has no copy")
        elif version.trial and canary.percent(version):
            reasons.append(canary.progress(state, version, version.trial))
        elif live.loaded:
            reasons.append(f"version {live.number} keeps serving")
    return "; ".join([*reasons, version.remark] if version.remark else reasons)


def _shortfalls(state: State, version: Version, model_state: ModelState) -> list[str]:
    loaded = len(version.loaded)
    reasons = []
    if 0 < loaded < version.wanted:
        reasons.append(f"{loaded} of {version.wanted} copies are loaded")
    if loaded < len(version.copies):
        reasons += _of_unloaded_copies(version)
    if state.recovery and version in state.recovery.held and state.is_held(version):
        reasons.append(f"waiting for {count(len(state.recovery.awaited), 'replica')} to reconnect to the scheduler")
    elif version in state.waiting and not (version.failures and state.now < version.retry_at):
        need = version.minimum if version.short else version.wanted
        why = why_no_copies(state.fleet, version, need)
        reasons.append(f"{version.displaced_by}; {why}" if version.displaced_by else why)
    if model_state is ModelState.PROGRESSING and not reasons:
        is_whole = loaded >= version.minimum
        reasons.append("waiting for the gateways to take up its route" if is_whole else "waiting its turn to be placed")
    return reasons


def _of_unloaded_copies(version: Version) -> Iterator[str]:
    if loading := [copy for copy in version.copies if copy.phase is LOADING and not copy.failures]:
        yield f"loading on {_replicas(loading)}"
    if reserved := [copy for copy in version.copies if copy.phase is RESERVED]:
        yield f"waiting for others to make way on {_replicas(reserved)}"
    by_error: dict[str, list[Copy]] = {}
    for copy in version.copies:
        if copy.failures:
            by_error.setdefault(copy.error, []).append(copy)
    for error, failed in islice(by_error.items(), _NAMED_ERRORS):
        yield f"the load failed on {_replicas(failed)}: {error}"


def _unloading(version: Version) -> str:
    left = [copy for copy in version.copies if copy.phase is not FAILED]
    if withdrawn := [copy for copy in left if copy.phase is WITHDRAWN]:
        return f"waiting for the gateways' requests to end on {_replicas(withdrawn)}"
    if errors := [copy.error for copy in left if copy.error and not copy.failures]:
        return f"unloading from {_replicas(left)}, where the last try failed: {errors[0]}"
    return f"unloading from {_replicas(left)}" if left else "waiting its turn to be removed"


def _replicas(copies: list[Copy]) -> str:
    named = ", ".join(str(copy.replica.id) for copy in copies[:_NAMED_REPLICAS])
    return f"{named} and {len(copies) - _NAMED_REPLICAS} more" if len(copies) > _NAMED_REPLICAS else named
