"""Autoscaling for models: the planner's decisions, sleep, and waking."""

from roost_common import limits
from roost_scheduler.core.definitions import Autoscaling, Deployment, Kind
from roost_scheduler.core.models.objects import WANTED, Model, Version
from roost_scheduler.core.planner import CALM_SECONDS, DEFAULT_TARGET, Planner, Policy
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import load

DEFAULT_IDLE_SECONDS = 300
REVIEWS_PER_CALM = 5
SOONEST_REVIEW = 0.1


def count_for(deployment: Deployment, before: Version | None) -> int:
    """The planner's count carries over to a changed deployment, unless the user has named another."""
    if before is None or not deployment.autoscaling or deployment.replicas != before.definition.deployment.replicas:
        return deployment.replicas
    return min(max(before.count, deployment.min_replicas), deployment.max_replicas or limits.REPLICAS)


def update_planner(state: State, model: Model) -> None:
    """Gives an autoscaled model a planner, and that a time to consider scaling in. Takes both from any other."""
    deployment = model.newest.definition.deployment
    if deployment.autoscaling and not model.deleted:
        model.planner = model.planner or Planner(state.now)
        if model.planner not in state.timers and model.name not in state.unwatched:
            _plan_review(state, model, model.planner)
    elif model.planner:
        state.timers.cancel(model.planner)
        state.unwatched.pop(model.name, None)
        model.planner = None


def on_traffic(state: State, models: list[str]) -> None:
    for name in models:
        if (model := state.models.get(name)) is None or model.planner is None:
            continue
        _mark_used(state, model)
        current = model.serving.count
        # A sleeping model's last requests may be reported after it went to sleep. Only a request wakes it.
        if current and (
            decision := model.planner.observe(state.now, load.queue_of(state, name), current, _policy(model))
        ):
            set_count(state, model, decision.to, "ScaledOut", decision.why)
        elif model.serving in state.waiting:  # A sleeper may since have gone unused for long enough to make way.
            state.revisit(model.newest)
    if state.unwatched and load.watched_since(state) is not None:
        for name in state.unwatched:
            state.stale.press(name)
        state.unwatched.clear()


def wake(state: State, name: str) -> None:
    if (model := state.models.get(name)) is None or model.deleted or not model.wakes_on_request:
        return
    _mark_used(state, model)
    if not model.serving.requested:
        model.serving.requested = True
        state.revisit(model.serving)  # If it waits for room, it moves up.
    if not model.serving.count:
        state.waiting.discard(model.serving)
        set_count(state, model, 1, "Woken", "a request is waiting")
        model.serving.serial = next(state.serials)  # It has no copy to wait for after a restart.


def _review(state: State, model: Model, planner: Planner) -> None:
    if (watched_since := load.watched_since(state)) is None:
        state.unwatched[model.name] = None
        return
    version, idle_seconds = model.serving, _idle_seconds(model)
    if _may_sleep(model) and state.now >= max(_idle_since(state, version), watched_since) + idle_seconds:
        set_count(state, model, 0, "Asleep", f"no request for {idle_seconds:g} s")
    elif decision := planner.review(state.now, watched_since, version.count, _policy(model)):
        set_count(state, model, decision.to, "ScaledIn", decision.why)
    else:
        _plan_review(state, model, planner)


def _plan_review(state: State, model: Model, planner: Planner) -> None:
    version, policy = model.serving, _policy(model)
    if version.count > max(policy.least, 1):
        when = state.now + policy.calm / REVIEWS_PER_CALM
    elif _may_sleep(model):
        when = max(_idle_since(state, version), load.watched_since(state) or 0) + _idle_seconds(model)
    else:
        return
    state.timers.set(planner, max(when, state.now + SOONEST_REVIEW), lambda state, _: _review(state, model, planner))


def restart_review(state: State, model: Model) -> None:
    """The count or the settings changed, so the next review is planned afresh."""
    if model.planner:
        state.timers.cancel(model.planner)


def set_count(state: State, model: Model, count: int, reason: str, why: str) -> None:
    for version in model.versions:
        if version is model.serving:
            version.count = count and max(count, version.definition.deployment.min_replicas)
        elif version.definition.deployment.autoscaling:
            # An update is seen through, so that a broken one shows as failed and is not hidden by sleep.
            version.count = max(count, version.minimum)
    restart_review(state, model)
    state.revisit(model.newest)
    state.note(Kind.MODEL, model.name, reason, why)


def _may_sleep(model: Model) -> bool:
    return model.live is not None and model.live.pageable and model.live.count > 0


def _idle_since(state: State, version: Version) -> float:
    """Only time in which it could answer counts, or a model that is slow to load would never finish waking."""
    if version.loaded:
        return max(version.used_at, min(copy.since for copy in version.loaded))
    is_on_its_way = any(copy.phase in WANTED and not copy.failures for copy in version.copies)
    return state.now if is_on_its_way else version.used_at


def _mark_used(state: State, model: Model) -> None:
    for version in model.versions:
        version.used_at = state.now


def _settings(model: Model) -> Autoscaling:
    return model.newest.definition.deployment.autoscaling or Autoscaling()


def _idle_seconds(model: Model) -> float:
    return _settings(model).idle_seconds or DEFAULT_IDLE_SECONDS


def _policy(model: Model) -> Policy:
    deployment = model.newest.definition.deployment
    return Policy(
        least=deployment.min_replicas,
        most=deployment.max_replicas or limits.REPLICAS,
        target=_settings(model).target_queue or DEFAULT_TARGET,
        calm=min(CALM_SECONDS, _idle_seconds(model)),
    )
