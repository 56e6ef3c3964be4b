"""Names are unique across the cluster. A namespace only keeps one team's object from replacing another's unseen."""

from roost_scheduler.core.definitions import Definition, Kind
from roost_scheduler.core.jobs import catalog as jobs
from roost_scheduler.core.models import catalog as models
from roost_scheduler.core.outcome import Conflict
from roost_scheduler.core.state import State

DEFAULT = "default"


def check(state: State, kind: Kind, name: str, namespace: str, position: int | None = None) -> None:
    existing = _definition(state, kind, name)
    if existing and (theirs := existing.namespace or DEFAULT) != (ours := namespace or DEFAULT):
        raise Conflict(
            f"{kind} {name} exists in namespace {theirs}, not {ours}, and a name is unique across namespaces: "
            f"set metadata.namespace to {theirs}, rename one of them, or delete the other first",
            position,
        )


def _definition(state: State, kind: Kind, name: str) -> Definition | None:
    match kind:
        case Kind.MODEL:
            return model.newest.definition if (model := models.current(state, name)) else None
        case Kind.JOB:
            return job.definition if (job := jobs.current(state, name)) else None
        case Kind.SERVER:
            return server.declaration if (server := state.fleet.servers.get(name)) else None
        case Kind.EXPERIMENT:
            return experiment.definition if (experiment := state.experiments.by_name.get(name)) else None
