"""Decides what becomes of the copies that an agent brings with it: they count, are adopted, or are unloaded."""

from collections.abc import Iterable

from msgspec.structs import replace

from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.events import Condition, Holding
from roost_scheduler.core.models import catalog, copies, reports
from roost_scheduler.core.models.objects import Model, Version
from roost_scheduler.core.records import NO_USER_ERA
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State

# A version is 32 bits on the wire, and an adopted one must leave room for its successors.
HIGHEST_ADOPTED = 2**31


def take_stock(state: State, replica: Replica, holdings: Iterable[Holding], *, trusted: bool) -> None:
    """A replica is trusted when it may know better than the store: it is new to it, or the store was restored."""
    for holding in sorted(holdings, key=lambda holding: holding.version):
        if trusted and holding.condition is not Condition.UNLOADING and 0 < holding.version <= HIGHEST_ADOPTED:
            if _is_news(state, holding):
                _adopt(state, replica, holding)
            elif namesake := catalog.current(state, holding.definition.name):
                _match_number(state, namesake, holding)
                _adopt_predecessor(state, namesake, replica, holding)
        known = _known_version(state, holding)
        version = known or copies.stray(holding.definition, holding.version)
        copy = reports.enter_holding(state, version, replica, holding)
        if not known or known not in state.models[known.name].versions:
            copies.retire(state, copy)
        elif trusted and not version.retired and (model := state.models[version.name]).era < state.era:
            _keep_every_copy(version)
            catalog.edited(state, model)


def _is_news(state: State, holding: Holding) -> bool:
    """An unknown name, or a later version of one that no user has touched in this era."""
    name = holding.definition.name
    known = catalog.current(state, name) or state.tombstones.get(name)
    if known is None:
        return name not in state.models
    return known.era < state.era and holding.version > catalog.last_version(state, name)


def _adopt(state: State, replica: Replica, holding: Holding) -> None:
    model = catalog.add_version(state, holding.definition, holding.version, adopted_on=replica.id.server)
    model.era = NO_USER_ERA
    state.note(Kind.MODEL, model.name, "Adopted", f"version {holding.version}, found on {replica.id}")


def _match_number(state: State, model: Model, holding: Holding) -> None:
    """A user got to a new or restored store before the agents did, and asked for what they serve already."""
    if any(version.loaded for version in model.versions):
        return
    wanted = model.newest
    if (
        holding.version > model.number
        and holding.definition.spec == wanted.definition.spec
        and wanted.has(holding.content)
    ):
        catalog.edited(state, catalog.add_version(state, wanted.definition, holding.version))


def _adopt_predecessor(state: State, model: Model, replica: Replica, holding: Holding) -> None:
    """The store was lost in the middle of an update, and the new version's replica happened to come back first."""
    newest = model.newest
    is_unproven = newest.adopted_on and len(model.versions) == 1 and len(newest.loaded) < newest.minimum
    if is_unproven and holding.version < newest.number and holding.condition is Condition.LOADED:
        model.live = catalog.new_version(state, holding.definition, holding.version, adopted_on=replica.id.server)
        model.versions.insert(0, model.live)
        state.note(Kind.MODEL, model.name, "Adopted", f"version {holding.version}, found on {replica.id}")


def _known_version(state: State, holding: Holding) -> Version | None:
    if model := state.models.get(holding.definition.name):
        for version in (*model.versions, *filter(None, [model.previous])):
            is_alike = version.definition.spec == holding.definition.spec and version.has(holding.content)
            if version.number == holding.version and is_alike:
                return version
    return None


def _keep_every_copy(version: Version) -> None:
    """The model may have been scaled up since its count was backed up, or was sent to this agent."""
    deployment, found = version.definition.deployment, len(version.loaded)
    if found > version.count:
        maximum = deployment.max_replicas and max(deployment.max_replicas, found)
        deployment = replace(deployment, replicas=found, max_replicas=maximum)
        version.definition = replace(version.definition, deployment=deployment)
        version.count = found
