"""Rebuilds the core from the store, and gives agents time to come back before anything is replaced."""

from collections import defaultdict
from collections.abc import Iterable

from roost_scheduler.core.definitions import ReplicaId
from roost_scheduler.core.models import catalog
from roost_scheduler.core.objects import Model, Trial, Version
from roost_scheduler.core.records import (
    CordonRecord,
    ExperimentRecord,
    GatewayRecord,
    ModelRecord,
    Record,
    ReplicaRecord,
    ServerRecord,
    Tombstone,
)
from roost_scheduler.core.servers import replicas
from roost_scheduler.core.state import Gateway, Recovery, State
from roost_scheduler.core.traffic import absences, experiments, gateways, routing

GRACE = 10


def restore(state: State, records: Iterable[Record]) -> None:
    routed: defaultdict[ReplicaId, list[Version]] = defaultdict(list)
    tombstones = []
    for record in records:
        match record:
            case ModelRecord():
                _restore_model(state, record, routed)
            case Tombstone():
                tombstones.append(record)
            case ExperimentRecord():
                experiments.add(state, record.definition)
            case ServerRecord():
                state.fleet.server(record.definition.name).declaration = record.definition
            case CordonRecord():
                state.fleet.server(record.server).cordons[record.ordinal] = record.admission
            case ReplicaRecord():
                state.known_replicas[record.replica] = record
            case GatewayRecord():
                state.routing.gateways[record.name] = Gateway(record.name, acked=0)
                gateways.left(state, record.name)
    for tombstone in sorted(tombstones, key=lambda tombstone: tombstone.time):
        catalog.remember(state, tombstone)
    await_agents(state, {record.replica for record in state.known_replicas.values() if record.connected})
    _restore_routes(state, routed)


def await_agents(state: State, awaited: set[ReplicaId]) -> None:
    if not awaited:
        return
    recovery = state.recovery = state.recovery or Recovery(set(), 0)
    recovery.awaited |= awaited
    recovery.first_serial = next(state.serials)
    state.timers.set(recovery, state.now + GRACE, replicas.end_recovery)


def _restore_model(state: State, record: ModelRecord, routed: defaultdict[ReplicaId, list[Version]]) -> None:
    model = Model(record.versions[0].definition.name, [], record.era, previous=record.previous, stored=record)
    for stored in record.versions:
        version = catalog.new_version(state, stored.definition, stored.number, stored.adopted_on)
        if stored.canary_step is not None:
            version.trial = Trial(stored.canary_step, rejection=stored.rejection)
        if stored.number == record.live:
            model.live = version
        for replica in stored.routed_to:
            routed[replica].append(version)
        model.versions.append(version)
    state.models[model.name] = model
    state.revisit(model.newest)


def _restore_routes(state: State, routed: dict[ReplicaId, list[Version]]) -> None:
    """The table is whole before the first gateway asks for it."""
    for replica, versions in routed.items():
        if known := state.known_replicas.get(replica):
            absences.begin(state, replica, known.address, versions)
    for model in state.models.values():
        routing.route_model(state, model)
    experiments.route_stale(state)
