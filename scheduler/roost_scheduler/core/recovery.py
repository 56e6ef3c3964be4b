"""Rebuilds the core from the store, and gives agents time to come back before anything is replaced."""

from collections import defaultdict
from collections.abc import Iterable

from roost_scheduler.core import tokens
from roost_scheduler.core.definitions import ReplicaId
from roost_scheduler.core.jobs import storage
from roost_scheduler.core.models import catalog
from roost_scheduler.core.models.objects import Model, Trial, Version
from roost_scheduler.core.placement.resources import copy_demand
from roost_scheduler.core.records import (
    CordonRecord,
    ExperimentRecord,
    GatewayRecord,
    JobRecord,
    ModelRecord,
    Record,
    ReplicaRecord,
    ServerRecord,
    TokenRecord,
    Tombstone,
    VersionRecord,
)
from roost_scheduler.core.routes import Address
from roost_scheduler.core.servers import replicas
from roost_scheduler.core.state import Recovery, State
from roost_scheduler.core.traffic import absences, experiments, gateways, routing
from roost_scheduler.core.traffic.objects import Gateway

GRACE = 10


def restore(state: State, records: Iterable[Record]) -> None:
    routed: defaultdict[ReplicaId, dict[Version, Address]] = defaultdict(dict)
    for record in sorted(records, key=_age):
        _restore_record(state, record, routed)
    await_agents(state, {record.replica for record in state.known_replicas.values() if record.connected})
    _restore_routes(state, routed)


def await_agents(state: State, awaited: set[ReplicaId]) -> None:
    if not awaited:
        return
    recovery = state.recovery = state.recovery or Recovery(set(), 0)
    recovery.awaited |= awaited
    recovery.first_serial = next(state.serials)
    state.timers.set(recovery, state.now + GRACE, replicas.end_recovery)


def _age(record: Record) -> float:
    """The oldest tombstone is the next to be forgotten, and the oldest job the next to run."""
    if isinstance(record, JobRecord):
        return record.run.started_at
    return record.time if isinstance(record, Tombstone) else 0


def _restore_record(state: State, record: Record, routed: defaultdict[ReplicaId, dict[Version, Address]]) -> None:
    match record:
        case ModelRecord():
            _restore_model(state, record, routed)
        case Tombstone():
            catalog.remember(state, record)
        case JobRecord():
            storage.restore(state, record)
        case ExperimentRecord():
            experiments.add(state, record.definition)
        case ServerRecord():
            state.fleet.server(record.definition.name).declaration = record.definition
        case CordonRecord():
            state.fleet.server(record.server).cordons[record.ordinal] = record.admission
        case ReplicaRecord():
            state.known_replicas[record.replica] = record
        case TokenRecord():
            tokens.add(state, record)
        case GatewayRecord():
            state.routing.gateways[record.name] = Gateway(record.name, acked=0)
            gateways.left(state, record.name)


def _restore_model(state: State, record: ModelRecord, routed: defaultdict[ReplicaId, dict[Version, Address]]) -> None:
    model = Model(
        record.versions[0].definition.name, [], record.era, record.number or record.versions[-1].number, stored=record
    )
    for stored in record.versions:
        version = _restore_version(state, stored)
        if stored.number == record.live:
            model.live = version
        for replica, address in stored.routed_to:
            routed[replica][version] = address
        model.versions.append(version)
    if record.previous:
        model.previous = _restore_version(state, record.previous)
        model.previous.retired = model.previous.is_rollback_target = True
    state.models[model.name] = model
    state.revisit(model.newest)


def _restore_version(state: State, stored: VersionRecord) -> Version:
    version = catalog.new_version(state, stored.definition, stored.number, stored.adopted_on)
    version.count, version.size, version.measured = stored.count, stored.size, stored.measured
    version.content, version.learned, version.remark = stored.content, stored.learned, stored.remark
    version.setbacks, version.retry_at = stored.setbacks, state.now if stored.setbacks else 0
    version.is_rollback = stored.is_rollback
    version.demand = copy_demand(stored.definition, stored.adopted_on, stored.size, stored.learned)
    if stored.canary_step is not None:
        version.trial = Trial(stored.canary_step, rejection=stored.rejection)
    return version


def _restore_routes(state: State, routed: dict[ReplicaId, dict[Version, Address]]) -> None:
    """The table is whole before the first gateway asks for it."""
    for replica, versions in routed.items():
        absences.begin(state, replica, versions)
    for model in state.models.values():
        routing.route_model(state, model)
    experiments.route_stale(state)
