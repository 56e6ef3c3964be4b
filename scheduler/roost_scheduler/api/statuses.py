"""The state of models, as messages."""

from collections.abc import Callable
from functools import partial

from google.protobuf.timestamp_pb2 import Timestamp

from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb
from roost_scheduler.api.models import fill_shown_model
from roost_scheduler.core.definitions import Admission, Kind
from roost_scheduler.core.models.objects import Copy, Model, ModelState, Phase, Version
from roost_scheduler.core.models.status import is_rolled_out, status_of
from roost_scheduler.core.outcome import Unknown
from roost_scheduler.core.placement.verdicts import Objection, judge, objection_to
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State

_STATES = {state: pb.ModelStatus.ModelState.Value(state) for state in ModelState}
_COPY_STATES = {
    Phase.RESERVED: pb.ModelReplicaStatus.LoadRequested,
    Phase.LOADING: pb.ModelReplicaStatus.Loading,
    Phase.LOADED: pb.ModelReplicaStatus.Available,
    Phase.FAILED: pb.ModelReplicaStatus.LoadFailed,
    Phase.WITHDRAWN: pb.ModelReplicaStatus.UnloadEnvoyRequested,
    Phase.UNLOADING: pb.ModelReplicaStatus.Unloading,
}


def require_known(state: State, name: str) -> None:
    if name not in state.models and name not in state.tombstones:
        raise Unknown(Kind.MODEL, name)


def model_status(
    state: State, name: str, last_version: int = 0, *, newest_only: bool = False
) -> pb.ModelStatusResponse:
    """A name that is no longer remembered reads as ended at `last_version`."""
    response = pb.ModelStatusResponse(modelName=name)
    if model := state.models.get(name):
        response.deleted = model.deleted
        response.rolledOut = is_rolled_out(state, model)
        for version in [model.newest] if newest_only else reversed(model.versions):
            _fill_version(response.versions.add(), state, model, version)
    else:
        tombstone = state.tombstones.get(name)
        response.deleted = True
        ended = response.versions.add(version=tombstone.version if tombstone else last_version).state
        ended.state = pb.ModelStatus.ModelTerminated
        set_time(ended.lastChangeTimestamp, tombstone.time if tombstone else state.now)
    return response


def explanation(state: State, name: str) -> control_pb2.Explanation:
    require_known(state, name)
    message = control_pb2.Explanation(status=model_status(state, name))
    if (model := state.models.get(name)) is None:
        return message
    for version in reversed(model.versions):
        for copy in version.copies:
            server, ordinal = copy.replica.id
            detail = message.copies.add(version=version.number, server=server, replica=ordinal)
            detail.gpus.extend(copy.booking.devices)
            detail.failed_attempts, detail.details = copy.failures, copy.details
            _fill_copy(detail.status, copy)
    if not model.deleted:
        newest = model.newest
        if newest in state.waiting and newest.retry_at > state.now:
            set_time(message.next_retry, newest.retry_at)
        fill_fits(message, state, newest.minimum, partial(objection_to, newest), lambda each: newest.key in each.copies)
    return message


def set_time(timestamp: Timestamp, time: float) -> None:
    timestamp.seconds, timestamp.nanos = int(time), int(time % 1 * 1e9)


def fill_fits(
    message: control_pb2.Explanation, state: State, need: int, objection: Objection, holds: Callable[[Replica], bool]
) -> None:
    for name, server in sorted(state.fleet.servers.items()):
        verdict = judge(server, need, objection)
        fit = message.servers.add(server=name, fits=verdict.fits, reason=verdict.describe())
        for ordinal, replica in sorted(server.replicas.items()):
            refusal = verdict.refusals.get(replica)
            welcome = "holds it" if holds(replica) else "has room"
            fit.replicas.add(replica=ordinal, fits=not refusal, reason=refusal.describe() if refusal else welcome)


def _fill_version(message: pb.ModelVersionStatus, state: State, model: Model, version: Version) -> None:
    status = status_of(state, model, version)
    message.version = model.number if version is model.newest else version.number
    message.servedAs = version.number
    message.serverName = status.server
    message.trafficPercent = status.traffic_percent
    message.wantedReplicas = version.wanted
    message.bookedMemoryBytes = version.demand.memory
    message.fingerprint = version.content.fingerprint if version.content else ""
    summary = message.state
    summary.state = _STATES[status.state]
    summary.reason = status.reason
    summary.availableReplicas = status.available
    summary.unavailableReplicas = status.unavailable
    set_time(summary.lastChangeTimestamp, version.noted_at)
    for copy in version.copies:
        if copy.replica.id.server == status.server:
            _fill_copy(message.modelReplicaState[copy.replica.id.ordinal], copy)
    fill_shown_model(message.modelDefn, version.definition)
    if version.definition.metadata and message.modelDefn.meta.HasField("kubernetesMeta"):
        message.kubernetesMeta.CopyFrom(message.modelDefn.meta.kubernetesMeta)


def _fill_copy(message: pb.ModelReplicaStatus, copy: Copy) -> None:
    if copy.phase is Phase.LOADED and copy.replica.admission is Admission.DRAINING:
        message.state = pb.ModelReplicaStatus.Draining
    else:
        message.state = _COPY_STATES[copy.phase]
    message.reason = copy.error
    message.httpPort = copy.address.http_port
    set_time(message.lastChangeTimestamp, copy.since)
