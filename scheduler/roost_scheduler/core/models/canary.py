"""Gives a new version traffic in steps, and turns it down if it fails more often than the one it would replace."""

from collections.abc import Iterable
from math import sqrt

from roost_scheduler.core.definitions import Canary, Kind
from roost_scheduler.core.models.objects import Model, Tally, Trial, Version
from roost_scheduler.core.routes import Traffic
from roost_scheduler.core.state import State

DEFAULTS = Canary(steps=(10, 50), step_seconds=60, min_requests=20)

# A rollback needs this many errors, and a gap between the rates of this many standard errors.
LEAST_ERRORS = 3
SIGNIFICANCE = 2.5


def _plan(version: Version) -> Canary:
    asked = version.definition.deployment.canary or DEFAULTS
    return Canary(
        asked.steps or DEFAULTS.steps,
        asked.step_seconds or DEFAULTS.step_seconds,
        asked.min_requests or DEFAULTS.min_requests,
    )


def percent(version: Version) -> int:
    """The share of traffic that a version gets while an older one is live."""
    trial = version.trial
    if trial is None or trial.rejection or len(version.loaded) < version.minimum:
        return 0
    steps = _plan(version).steps
    return steps[min(trial.step, len(steps) - 1)]


def passed(state: State, model: Model) -> bool:
    """Moves the newest version's trial on as far as its record allows, and says whether it is over."""
    version = model.newest
    if (trial := version.trial) is None:
        return True
    plan = _plan(version)
    if trial.step_ends is not None and state.now >= trial.step_ends and trial.answered_in_step >= plan.min_requests:
        trial.step, trial.step_ends = trial.step + 1, None
    if trial.step >= len(plan.steps):
        return True
    if trial.step_ends is None:
        trial.step_ends, trial.answered_in_step = state.now + plan.step_seconds, 0
        state.timers.set(trial, trial.step_ends, lambda state, _: state.revisit(version))
        state.note(Kind.MODEL, model.name, "Canary", f"version {version.number} takes {percent(version)}% of traffic")
    return False


def abandon(state: State, version: Version) -> None:
    if version.trial:
        state.timers.cancel(version.trial)
        version.trial = None


def on_traffic(state: State, report: Iterable[Traffic]) -> None:
    on_trial: dict[Model, None] = {}
    for traffic in report:
        if (model := state.models.get(traffic.model)) and model.newest.trial:
            _observe(model, traffic)
            on_trial[model] = None
    for model in on_trial:
        _judge(state, model)


def _observe(model: Model, traffic: Traffic) -> None:
    version = model.newest
    trial = version.trial
    if trial is None or trial.rejection or trial.step_ends is None or model.live is None:
        return
    if traffic.version == version.number:
        tally = trial.new
        trial.answered_in_step += traffic.answered
    elif traffic.version == model.live.number:
        tally = trial.old
    else:
        return
    tally.answered += traffic.answered
    tally.failed += traffic.failed


def _judge(state: State, model: Model) -> None:
    version = model.newest
    if (trial := version.trial) is None or trial.rejection or model.live is None:
        return
    if _is_worse(trial.new, trial.old):
        state.timers.cancel(trial)
        trial.rejection = (
            f"the canary was rolled back: {_errors(trial.new)} failed, "
            f"against {_errors(trial.old)} of version {model.live.number}"
        )
    state.revisit(version)


def progress(state: State, version: Version, trial: Trial) -> str:
    plan = _plan(version)
    text = f"canary at {percent(version)}% of traffic, step {trial.step + 1} of {len(plan.steps)}"
    if not state.routing.gateways:
        return f"{text}; no gateway is attached to send it any"
    if trial.answered_in_step < plan.min_requests:
        return f"{text}; it has answered {trial.answered_in_step} of the {plan.min_requests} requests that a step needs"
    return f"{text}; each step lasts {plan.step_seconds:g} s"


def _is_worse(new: Tally, old: Tally) -> bool:
    """A one-sided test of two proportions. An old version that has had no traffic counts as faultless."""
    if new.failed < LEAST_ERRORS:
        return False
    new_rate = new.failed / new.answered
    old_rate = old.failed / old.answered if old.answered else 0
    old_answered = old.answered or new.answered
    pooled = (new.failed + old.failed) / (new.answered + old_answered)
    error = sqrt(pooled * (1 - pooled) * (1 / new.answered + 1 / old_answered))
    return new_rate - old_rate > SIGNIFICANCE * error


def _errors(tally: Tally) -> str:
    return f"{tally.failed} of {tally.answered} requests"
