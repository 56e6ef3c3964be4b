"""Follows which agents keep the artifact of an unloaded version, so that it wakes there and is not left behind."""

from collections.abc import Iterable

from roost_scheduler.core.definitions import ModelDefinition, Spec
from roost_scheduler.core.models.objects import FAILED, RESERVED, Version
from roost_scheduler.core.outcome import NO_TICKET, Order
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State


def is_worth_keeping(version: Version) -> bool:
    """When a copy goes: whether it may be back soon, or may be the last there is of content that is still wanted."""
    if version.retired:
        return version.is_rollback_target
    return version.definition.deployment.autoscaling is not None or (version.content is not None and not version.loaded)


def kept(state: State, version: Version, replica: Replica) -> None:
    if version.retired and not version.is_rollback_target:
        _drop(state, replica, version.key)
    elif replica.id not in version.cached_on:
        version.cached_on = (*(each for each in version.cached_on if each in state.fleet.replicas), replica.id)


def drop_all(state: State, version: Version) -> None:
    """An agent that is away lists its cache when it is back."""
    version.is_rollback_target = False
    for replica_id in version.cached_on:
        if replica := state.fleet.replicas.get(replica_id):
            _drop(state, replica, version.key)
    version.cached_on = ()


def take_stock(state: State, replica: Replica, cached: Iterable[tuple[str, int]]) -> None:
    for name, number in cached:
        versions = [*model.versions, model.previous] if (model := state.models.get(name)) else []
        if version := next((each for each in versions if each and each.number == number), None):
            kept(state, version, replica)
        else:
            _drop(state, replica, (name, number))


def _drop(state: State, replica: Replica, key: tuple[str, int]) -> None:
    if (copy := replica.copies.get(key)) is None or copy.phase in (FAILED, RESERVED):  # Else its own unload sees to it.
        name, number = key
        state.outcome.orders[replica.session].append(Order(False, ModelDefinition(name, Spec(b"")), number, NO_TICKET))
