"""How a server is doing."""

from dataclasses import dataclass
from typing import Any, Self

from roost.kinds import Kind
from roost.statuses.base import Status
from roost_common.words import count
from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb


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
