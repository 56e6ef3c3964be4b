"""How a model, a server or an experiment is doing. Jobs are in `jobs`."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Self

from roost.kinds import Kind
from roost_common.words import count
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
class Status:
    kind: ClassVar[Kind]
    name: str
    state: str
    reason: str
    definition: control_pb2.Object = field(repr=False)

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def summary(self) -> str:
        return f"{self.state}: {self.reason}" if self.reason else str(self.state)

    def manifest(self) -> dict[str, Any]:
        """What `roost get -o json` prints, and `apply` takes back."""
        from roost.manifests.formats import to_manifest

        status = {"state": str(self.state), "reason": self.reason, **self._details()}
        return to_manifest(self.definition) | {"status": status}

    def _details(self) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Copy:
    replica: int
    state: str
    reason: str

    @classmethod
    def of(cls, replica: int, message: pb.ModelReplicaStatus) -> Self:
        return cls(replica, pb.ModelReplicaStatus.ModelReplicaState.Name(message.state), message.reason)


@dataclass(frozen=True, slots=True)
class Version:
    number: int
    state: ModelState
    reason: str
    server: str
    available_replicas: int
    wanted_replicas: int
    booked_memory: int  # For each copy.
    traffic_percent: int
    copies: tuple[Copy, ...]

    @classmethod
    def of(cls, message: pb.ModelVersionStatus) -> Self:
        return cls(
            number=message.version,
            state=_MODEL_STATES.get(message.state.state, ModelState.UNKNOWN),
            reason=message.state.reason,
            server=message.serverName,
            available_replicas=message.state.availableReplicas,
            wanted_replicas=message.wantedReplicas,
            booked_memory=message.bookedMemoryBytes,
            traffic_percent=message.trafficPercent,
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
                    "copies": [
                        {"replica": copy.replica, "state": copy.state, "reason": copy.reason} for copy in version.copies
                    ],
                }
                for version in self.versions
            ],
        }


@dataclass(frozen=True, slots=True)
class Gpu:
    memory: int
    free_memory: int


@dataclass(frozen=True, slots=True)
class Replica:
    index: int
    admission: str  # Open, Cordoned or Draining.
    memory: int
    free_memory: int
    copies: int
    capabilities: tuple[str, ...]
    labels: dict[str, str]
    host: str
    http_port: int
    gpus: tuple[Gpu, ...]
    cpus: float
    free_cpus: float
    runs_jobs: bool
    workers: int

    @classmethod
    def of(cls, message: pb.ServerReplicaResources) -> Self:
        return cls(
            index=message.replicaIdx,
            admission=pb.ServerReplicaResources.Admission.Name(message.admission),
            memory=message.totalMemoryBytes,
            free_memory=message.availableMemoryBytes,
            copies=message.numLoadedModels,
            capabilities=tuple(message.capabilities),
            labels=dict(sorted(message.labels.items())),
            host=message.host,
            http_port=message.httpPort,
            gpus=tuple(Gpu(gpu.totalMemoryBytes, gpu.availableMemoryBytes) for gpu in message.gpus),
            cpus=message.totalMillicpus / 1000,
            free_cpus=message.availableMillicpus / 1000,
            runs_jobs=message.runsJobs,
            workers=message.numWorkers,
        )


@dataclass(frozen=True, slots=True)
class ServerStatus(Status):
    """`state` is Ready, Degraded (some replicas are absent) or NoReplicas."""

    kind = Kind.SERVER
    expected_replicas: int
    shared: bool
    declared: bool
    replicas: tuple[Replica, ...]  # The connected ones.

    @classmethod
    def of(cls, message: pb.ServerStatusResponse) -> Self:
        replicas = tuple(sorted(map(Replica.of, message.resources), key=lambda replica: replica.index))
        name, expected, declared = message.serverName, message.expectedReplicas, message.HasField("declaration")
        state, reasons = "Ready", []
        if not replicas:
            state, reasons = "NoReplicas", ["no agent is connected"]
        elif len(replicas) < expected:
            state, reasons = "Degraded", [f"{len(replicas)} of {expected} replicas connected"]
        for admission in ("Cordoned", "Draining"):
            if closed := sum(replica.admission == admission for replica in replicas):
                reasons.append(f"{count(closed, 'replica')} {admission.lower()}")
        as_found = pb.ServerNotify(name=name, expectedReplicas=expected)
        definition = control_pb2.Object(server=message.declaration if declared else as_found)
        return cls(name, state, ", ".join(reasons), definition, expected, message.shared, declared, replicas)

    def _details(self) -> dict[str, Any]:
        return {
            "availableReplicas": len(self.replicas),
            "declared": self.declared,
            "shared": self.shared,
            "replicas": [
                {
                    "replica": replica.index,
                    "admission": replica.admission,
                    "memoryBytes": replica.memory,
                    "freeMemoryBytes": replica.free_memory,
                    "copies": replica.copies,
                    "gpus": [{"memoryBytes": gpu.memory, "freeMemoryBytes": gpu.free_memory} for gpu in replica.gpus],
                    "cpus": replica.cpus,
                    "freeCpus": replica.free_cpus,
                    "runsJobs": replica.runs_jobs,
                    "workers": replica.workers,
                    "capabilities": list(replica.capabilities),
                    "labels": replica.labels,
                }
                for replica in self.replicas
            ],
        }


@dataclass(frozen=True, slots=True)
class ExperimentStatus(Status):
    """`state` is Active, Waiting or Stopped."""

    kind = Kind.EXPERIMENT
    candidates: dict[str, int]  # Each model's weight.
    default: str | None
    mirror: tuple[str, int] | None  # A model, and the percentage of requests that it sees.

    @classmethod
    def of(cls, message: pb.ExperimentStatusResponse) -> Self:
        experiment = message.experimentDefn
        definition = control_pb2.Object(experiment=experiment)
        definition.experiment.name = message.experimentName
        return cls(
            name=message.experimentName,
            state="Active" if message.active else "Waiting" if message.HasField("experimentDefn") else "Stopped",
            reason=message.statusDescription,
            definition=definition,
            candidates={candidate.name: candidate.weight for candidate in experiment.candidates},
            default=experiment.default or None,
            mirror=(experiment.mirror.name, experiment.mirror.percent) if experiment.HasField("mirror") else None,
        )

    def _details(self) -> dict[str, Any]:
        return {}
