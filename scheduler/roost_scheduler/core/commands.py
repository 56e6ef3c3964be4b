"""Users' batches. Each is checked whole before any of it is carried out."""

from roost_scheduler.core.definitions import Definition, ExperimentDefinition, Kind, ModelDefinition, ServerDefinition
from roost_scheduler.core.events import Apply, Delete
from roost_scheduler.core.models import catalog
from roost_scheduler.core.outcome import Applied, Change, Invalid, Unknown
from roost_scheduler.core.servers import pools
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import experiments


def apply(state: State, event: Apply) -> list[Applied]:
    if len(event.definitions) > 1:
        _check_distinct(event.definitions)
    experiments.check(state, event.definitions)
    return [_apply_one(state, definition, event.dry_run) for definition in event.definitions]


def delete(state: State, event: Delete) -> None:
    objects = dict.fromkeys(event.objects)
    for kind, name in objects:
        _check_deletable(state, kind, name)
    for kind, name in objects:
        _DELETERS[kind](state, name)


_DELETERS = {Kind.MODEL: catalog.delete, Kind.SERVER: pools.delete, Kind.EXPERIMENT: experiments.stop}


def _apply_one(state: State, definition: Definition, dry_run: bool) -> Applied:
    match definition:
        case ModelDefinition():
            return catalog.preview(state, definition) if dry_run else catalog.apply(state, definition)
        case ServerDefinition():
            applied = pools.preview(state, definition)
            if applied.change is not Change.UNCHANGED and not dry_run:
                pools.declare(state, definition)
        case ExperimentDefinition():
            applied = experiments.preview(state, definition)
            if applied.change is not Change.UNCHANGED and not dry_run:
                experiments.start(state, definition)
    return applied


def _check_distinct(definitions: tuple[Definition, ...]) -> None:
    seen: dict[tuple[type, str], int] = {}
    for index, definition in enumerate(definitions):
        if (first := seen.setdefault((type(definition), definition.name), index)) != index:
            raise Invalid(f"{definition.name} is also object {first} of this request", index)


def _check_deletable(state: State, kind: Kind, name: str) -> None:
    if kind is Kind.SERVER:
        pools.check_deletable(state, name)
    elif not (catalog.last_version(state, name) if kind is Kind.MODEL else name in state.experiments.by_name):
        raise Unknown(kind, name)
