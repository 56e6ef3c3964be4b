"""Users' batches. Each is checked whole before any of it is carried out."""

from collections.abc import Callable

from roost_scheduler.core import namespaces
from roost_scheduler.core.definitions import (
    Definition,
    ExperimentDefinition,
    JobDefinition,
    Kind,
    ModelDefinition,
    ServerDefinition,
)
from roost_scheduler.core.events import Apply, Delete
from roost_scheduler.core.jobs import catalog as jobs
from roost_scheduler.core.models import catalog as models
from roost_scheduler.core.outcome import Applied, Invalid, Unknown
from roost_scheduler.core.servers import pools
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import experiments

# For each kind: whether there is such an object, and how to delete it.
_DELETION: dict[Kind, tuple[Callable[[State, str], object], Callable[[State, str], None]]] = {
    Kind.MODEL: (models.last_version, models.delete),
    Kind.SERVER: (pools.is_deletable, pools.delete),
    Kind.EXPERIMENT: (lambda state, name: name in state.experiments.by_name, experiments.stop),
    Kind.JOB: (jobs.current, jobs.delete),
}


def apply(state: State, event: Apply) -> list[Applied]:
    seen: dict[tuple[Kind, str], int] = {}
    for position, definition in enumerate(event.definitions):
        if (first := seen.setdefault((definition.kind, definition.name), position)) != position:
            raise Invalid(f"{definition.name} is also object {first} of this request", position)
        namespaces.check(state, definition.kind, definition.name, definition.namespace, position)
        if isinstance(definition, JobDefinition):
            jobs.check(state, definition, position, rerun=event.rerun)
    if any(kind is Kind.EXPERIMENT for kind, _ in seen):
        experiments.check(state, event.definitions)
    return [_apply_one(state, definition, event.rerun) for definition in event.definitions]


def delete(state: State, event: Delete) -> None:
    for (kind, name), namespace in zip(event.objects, event.namespaces, strict=False):
        namespaces.check(state, kind, name, namespace)
    objects = dict.fromkeys(event.objects)
    for kind, name in objects:
        if not _DELETION[kind][0](state, name):
            raise Unknown(kind, name)
    for kind, name in objects:
        _DELETION[kind][1](state, name)


def _apply_one(state: State, definition: Definition, rerun: bool) -> Applied:
    match definition:
        case ModelDefinition():
            return models.apply(state, definition)
        case ServerDefinition():
            return pools.apply(state, definition)
        case ExperimentDefinition():
            return experiments.apply(state, definition)
        case JobDefinition():
            return jobs.apply(state, definition, rerun=rerun)
