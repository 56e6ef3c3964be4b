"""Works out the gateways' table from models and experiments."""

from roost_scheduler.core.definitions import ReplicaId, Share
from roost_scheduler.core.models import canary, copies
from roost_scheduler.core.models.objects import Model, Version
from roost_scheduler.core.routes import Address, Mirror, Route, Target
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic.objects import Experiment

NOT_SERVING = Route()
# A version that requires either of these speaks OpenAI's API, and not the Open Inference Protocol.
LLAMACPP, GGUF = "llamacpp", "gguf"


def destinations(state: State, version: Version) -> dict[ReplicaId, Address]:
    """Where a version can be called: its loaded copies, and failing those the replicas that are out of touch."""
    if not (version.loaded or version.absences):
        return {}
    found = {copy.replica.id: copy.address for copy in version.loaded}
    # After a restart every replica is out of touch, and the first one back must not get all the traffic.
    if version.absences and version.wanted and (not found or state.recovery):
        found |= {absence.replica: absence.versions[version] for absence in version.absences}
    return dict(sorted(found.items())) if len(found) > 1 else found


def route_model(state: State, model: Model) -> None:
    targets = []
    shares = _shares(state, model)
    for version in model.versions:
        if share := shares.get(version):
            _learn_api(state, version)
            addresses = tuple(destinations(state, version).values())
            targets.append(Target(model.name, version.number, share, addresses, _speaks_openai(version)))
        _track(state, version, routed=bool(share and version.loaded))
    if targets:
        model.route = Route(tuple(targets))
    elif model.wakes_on_request:
        model.route = Route(asleep=True, speaks_openai=_speaks_openai(model.serving))
    else:
        model.route = NOT_SERVING
    publish_model(state, model.name)


def _speaks_openai(version: Version) -> bool:
    return not version.demand.needs.requirements.isdisjoint((LLAMACPP, GGUF))


def _learn_api(state: State, version: Version) -> None:
    """What llama.cpp has loaded needs llama.cpp. As a requirement, that outlasts sleep and restarts."""
    if not _speaks_openai(version) and any(LLAMACPP in copy.replica.profile.capabilities for copy in version.loaded):
        version.learned += (LLAMACPP,)
        copies.rebook(state, version)


def _shares(state: State, model: Model) -> dict[Version, int]:
    """Percentages of the traffic."""
    live, newest = model.live, model.newest
    if live is None:
        return {}
    if live is newest:
        return {live: 100} if live.loaded or destinations(state, live) else {}
    if falls_to_newest(state, model):
        return {newest: 100}
    share = canary.percent(newest)
    if live.concession and (new := len(newest.loaded)):
        share = min(99, max(1, 100 * new // (new + live.concession.kept)))
    return {live: 100 - share, newest: share} if destinations(state, live) else {}


def falls_to_newest(state: State, model: Model) -> bool:
    """Whether the newest version is all that can answer. Just after a restart, a silent replica is presumed to."""
    live = model.live
    live_answers = live and live.wanted and (live.loaded or (live.absences and state.recovery))
    return bool(model.newest.loaded) and not live_answers


def publish_model(state: State, name: str) -> None:
    """A model's own route changed or went. So may have those of its experiments."""
    if experiments := state.experiments.by_model.get(name):
        state.experiments.stale.update(experiments)
    if name not in state.experiments.by_default:
        _publish(state, name, _own_route(state, name))


def route_experiment(state: State, experiment: Experiment) -> None:
    """Traffic is split only while every candidate serves. Until then it goes to the default, or else to any that do."""
    definition = experiment.definition
    absent = absent_candidates(state, experiment)
    complete = not absent
    default = _own_route(state, definition.default)
    if complete:
        route = Route(_weighted(state, definition.candidates), _mirror(state, definition.mirror))
    elif default and (default.targets or default.asleep):
        route = default
    else:
        present = tuple(each for each in definition.candidates if each.model not in absent)
        route = Route(_weighted(state, present) or _weighted(state, definition.candidates))
    _publish(state, f"{definition.name}.experiment", route)
    if definition.default:
        _publish(state, definition.default, route if complete and default else default)
    _track(state, experiment, routed=complete)
    state.outcome.experiments[definition.name] = None


def unroute_experiment(state: State, experiment: Experiment) -> None:
    _publish(state, f"{experiment.definition.name}.experiment", None)
    if default := experiment.definition.default:
        _publish(state, default, _own_route(state, default))


def absent_candidates(state: State, experiment: Experiment) -> list[str]:
    return [model for model, weight in experiment.definition.candidates if weight and not is_present(state, model)]


def is_present(state: State, name: str) -> bool:
    """A replica that is out of touch is a model's last resort, and an experiment has better ones."""
    if not _targets_of(state, name):
        return False
    model = state.models[name]
    return model.route.asleep or state.recovery is not None or any(version.loaded for version in model.versions)


def _targets_of(state: State, name: str) -> tuple[Target, ...]:
    """For an experiment. A sleeping model takes its share, and is woken when a request falls to it."""
    route = _own_route(state, name) or NOT_SERVING
    if route.asleep:
        return (Target(name, state.models[name].newest.number, 100, (), route.speaks_openai),)
    return route.targets


def _own_route(state: State, name: str) -> Route | None:
    model = state.models.get(name)
    return None if model is None or model.deleted else model.route


def _weighted(state: State, candidates: tuple[Share, ...]) -> tuple[Target, ...]:
    return tuple(
        Target(target.model, target.version, weight * target.weight, target.addresses, target.speaks_openai)
        for model, weight in candidates
        for target in _targets_of(state, model)
        if weight
    )


def _mirror(state: State, mirror: Share | None) -> Mirror | None:
    if mirror and mirror.amount and (route := _own_route(state, mirror.model)) and route.targets:
        return Mirror(route.targets, mirror.amount)
    return None


def _publish(state: State, name: str, route: Route | None) -> None:
    table = state.routing.table
    if table.get(name) == route:
        return
    if route is None:
        del table[name]
    else:
        table[name] = route
    state.outcome.routes[name] = route


def _track(state: State, subject: Version | Experiment, *, routed: bool) -> None:
    """Notes the revision that the gateways must have taken up before the subject counts as reachable."""
    if not routed:
        subject.routed_at = None
    elif subject.routed_at is None:
        subject.routed_at = state.routing.revision + 1
        state.routing.unpublished.append(subject)
