"""How a model is doing."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from roost.kinds import Kind
from roost.statuses.base import Status
from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb


class ModelState(StrEnum):
    """Seldon's names."""

    UNKNOWN = "ModelStateUnknown"
    PROGRESSING = "ModelProgressing"
    AVAILABLE = "ModelAvailable"
    FAILED = "ModelFailed"
    SCHEDULE_FAILED = "ScheduleFailed"
    SCALED_DOWN = "ModelScaledDown"
    TERMINATING = "ModelTerminating"
    TERMINATED = "ModelTerminated"


_MODEL_STATES = {pb.ModelStatus.ModelState.Value(state.value): state for state in ModelState}


@dataclass(frozen=True, slots=True)
class Copy:
    replica: int
    state: str
    reason: str
    http_port: int  # On its replica's host.

    @property
    def is_coming(self) -> bool:
        return self.state in ("LoadRequested", "Loading")

    @classmethod
    def of(cls, replica: int, message: pb.ModelReplicaStatus) -> Self:
        state = pb.ModelReplicaStatus.ModelReplicaState.Name(message.state)
        return cls(replica, state, message.reason, message.httpPort)


@dataclass(frozen=True, slots=True)
class Version:
    number: int
    served_as: int  # The number by which its servers know it.
    state: ModelState
    reason: str
    server: str
    available_replicas: int
    wanted_replicas: int
    booked_memory: int  # For each copy.
    traffic_percent: int
    fingerprint: str  # Of its content, once a load has fixed that.
    copies: tuple[Copy, ...]

    @classmethod
    def of(cls, message: pb.ModelVersionStatus) -> Self:
        return cls(
            number=message.version,
            served_as=message.servedAs or message.version,
            state=_MODEL_STATES.get(message.state.state, ModelState.UNKNOWN),
            reason=message.state.reason,
            server=message.serverName,
            available_replicas=message.state.availableReplicas,
            wanted_replicas=message.wantedReplicas,
            booked_memory=message.bookedMemoryBytes,
            traffic_percent=message.trafficPercent,
            fingerprint=message.fingerprint,
            copies=tuple(Copy.of(*each) for each in sorted(message.modelReplicaState.items())),
        )


@dataclass(frozen=True, slots=True)
class ModelStatus(Status):
    """Apart from `versions`, the fields speak of the newest version."""

    kind = Kind.MODEL
    state: ModelState
    version: int
    server: str
    replicas: int  # As applied or scaled.
    wanted_replicas: int  # Now: with autoscaling, the planner's count.
    available_replicas: int
    booked_memory: int
    rolled_out: bool  # It is available or scaled down, and no other version takes traffic.
    deleted: bool
    versions: tuple[Version, ...]  # Newest first.

    @property
    def uri(self) -> str:
        return self.definition.model.modelSpec.uri

    @property
    def has_ended(self) -> bool:
        return self.state is ModelState.TERMINATED

    @classmethod
    def of(cls, message: pb.ModelStatusResponse) -> Self:
        versions = tuple(map(Version.of, message.versions))
        newest, model = versions[0], message.versions[0].modelDefn
        definition = control_pb2.Object(model=model)
        definition.model.meta.name = message.modelName  # All that is left of a terminated model.
        return cls(
            name=message.modelName,
            state=newest.state,
            reason=newest.reason,
            definition=definition,
            version=newest.number,
            server=newest.server,
            replicas=model.deploymentSpec.replicas,
            wanted_replicas=newest.wanted_replicas,
            available_replicas=newest.available_replicas,
            booked_memory=newest.booked_memory,
            rolled_out=message.rolledOut,
            deleted=message.deleted,
            versions=versions,
        )

    def _details(self) -> dict[str, Any]:
        return {
            "availableReplicas": self.available_replicas,
            "wantedReplicas": self.wanted_replicas,
            "bookedMemoryBytes": self.booked_memory,
            "version": self.version,
            "server": self.server,
            "rolledOut": self.rolled_out,
            "versions": [
                {
                    "version": version.number,
                    "state": str(version.state),
                    "server": version.server,
                    "trafficPercent": version.traffic_percent,
                    "fingerprint": version.fingerprint,
                    "copies": [
                        {"replica": copy.replica, "state": copy.state, "reason": copy.reason} for copy in version.copies
                    ],
                }
                for version in self.versions
            ],
        }
