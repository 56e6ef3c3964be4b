"""Starting and stopping experiments, and how each is doing."""

from collections.abc import Sequence
from typing import NamedTuple

from roost_scheduler.core.definitions import Definition, ExperimentDefinition, Kind
from roost_scheduler.core.outcome import Applied, Change, Conflict, Invalid
from roost_scheduler.core.records import ExperimentRecord
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import routing
from roost_scheduler.core.traffic.objects import Experiment


class ExperimentStatus(NamedTuple):
    candidates_ready: bool
    mirror_ready: bool
    reason: str


def check(state: State, batch: Sequence[Definition]) -> None:
    """Raises if the batch's experiments would clash with each other, or with those that stay."""
    arriving = {index: each for index, each in enumerate(batch) if isinstance(each, ExperimentDefinition)}
    replaced = {definition.name for definition in arriving.values()}
    claimed: dict[str, ExperimentDefinition] = {}

    def claimant(model: str) -> ExperimentDefinition | None:
        current = state.experiments.by_default.get(model)
        return claimed.get(model) or (
            current.definition if current and current.definition.name not in replaced else None
        )

    for index, definition in arriving.items():
        if not definition.default:
            continue
        if other := claimant(definition.default):
            raise Conflict(f"default: {definition.default} is already the default of experiment {other.name}", index)
        claimed[definition.default] = definition
    cleared: set[str] = set()  # From these models, no chain of mirrors comes round.
    for index, definition in arriving.items():
        chain: dict[str, None] = {}
        model = definition.default
        while model not in cleared and (link := claimant(model)) and link.mirror:
            if model in chain:
                cycle = [*list(chain)[list(chain).index(model) :], model]
                raise Invalid(f"mirror: the mirrors form a cycle: {' -> '.join(cycle[:20])}", index)
            chain[model] = None
            model = link.mirror.model
        cleared.update(chain)


def apply(state: State, definition: ExperimentDefinition) -> Applied:
    if current := state.experiments.by_name.get(definition.name):
        if current.definition == definition:
            return Applied(Kind.EXPERIMENT, definition.name, Change.UNCHANGED)
        _remove(state, definition.name)
    add(state, definition)
    state.outcome.writes[Kind.EXPERIMENT, definition.name] = ExperimentRecord(definition)
    split = ", ".join(f"{model} {weight}" for model, weight in definition.candidates)
    state.note(Kind.EXPERIMENT, definition.name, "Applied", f"weights: {split}")
    return Applied(Kind.EXPERIMENT, definition.name, Change.CHANGED if current else Change.CREATED)


def stop(state: State, name: str) -> None:
    _remove(state, name)
    state.outcome.writes[Kind.EXPERIMENT, name] = None
    state.outcome.experiments[name] = None
    state.note(Kind.EXPERIMENT, name, "Deleted", "stopped")


def add(state: State, definition: ExperimentDefinition) -> None:
    index = state.experiments
    experiment = index.by_name[definition.name] = Experiment(definition)
    if definition.default:
        index.by_default[definition.default] = experiment
    for model in definition.models:
        index.by_model.setdefault(model, {})[experiment] = None
    index.stale[experiment] = None


def _remove(state: State, name: str) -> None:
    index = state.experiments
    experiment = index.by_name.pop(name)
    index.stale.pop(experiment, None)
    # Within one batch, another experiment may already have taken the default over.
    if index.by_default.get(experiment.definition.default) is experiment:
        del index.by_default[experiment.definition.default]
    for model in experiment.definition.models:
        del index.by_model[model][experiment]
        if not index.by_model[model]:
            del index.by_model[model]
    routing.unroute_experiment(state, experiment)


def route_stale(state: State) -> None:
    for experiment in state.experiments.stale:
        routing.route_experiment(state, experiment)
    state.experiments.stale.clear()


def status_of(state: State, experiment: Experiment) -> ExperimentStatus:
    mirror = experiment.definition.mirror
    absent = routing.absent_candidates(state, experiment)
    reasons = [f"candidate {_why_absent(state, model)}" for model in absent]
    mirror_ready = mirror is None or routing.is_present(state, mirror.model)
    if mirror and not mirror_ready:
        reasons.append(f"mirror {_why_absent(state, mirror.model)}")
    reached = state.routing.reaches(experiment)
    if not absent and not reached:
        reasons.append("waiting for the gateways to take up its routes")
    return ExperimentStatus(reached, mirror_ready, "; ".join(reasons))


def _why_absent(state: State, name: str) -> str:
    model = state.models.get(name)
    return f"{name} does not exist" if model is None or model.deleted else f"{name} is not serving"
