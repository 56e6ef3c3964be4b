"""Server and replica messages, to and from the core."""

import re
from collections.abc import Collection, Sequence

from roost_common import limits
from roost_proto import scheduler_pb2 as pb
from roost_scheduler.api import validation
from roost_scheduler.core.definitions import Admission, Profile, ReplicaId, ServerDefinition
from roost_scheduler.core.events import Holding
from roost_scheduler.core.outcome import Invalid
from roost_scheduler.core.routes import Address
from roost_scheduler.core.servers.objects import Replica, Server
from roost_scheduler.core.state import State

_HIGHEST_ORDINAL = 2**31 - 1  # Statuses key replicas by a signed number.
_HOST = re.compile(r"[\w.:-]{0,253}", re.ASCII)
_ADMISSIONS = {
    Admission.OPEN: pb.ServerReplicaResources.Open,
    Admission.CORDONED: pb.ServerReplicaResources.Cordoned,
    Admission.DRAINING: pb.ServerReplicaResources.Draining,
}


def to_definition(server: pb.ServerNotify) -> ServerDefinition:
    validation.small_enough("the server", server)
    validation.labels("kubernetesMeta.labels", server.kubernetesMeta.labels)
    return ServerDefinition(
        validation.name("name", server.name),
        validation.at_most("expectedReplicas", server.expectedReplicas, limits.REPLICAS),
        server.SerializeToString(deterministic=True),
        server.kubernetesMeta.namespace,
    )


def to_replica_id(server: str, ordinal: int) -> ReplicaId:
    return ReplicaId(
        validation.name("the server's name", server), validation.at_most("the replica", ordinal, _HIGHEST_ORDINAL)
    )


def to_ports(http_port: int, grpc_port: int) -> tuple[int, int]:
    if not (0 <= http_port < 2**16 and 0 <= grpc_port < 2**16):
        raise Invalid(f"the ports {http_port} and {grpc_port} must be from 0 to 65535")
    return http_port, grpc_port


def to_host(host: str) -> str:
    if not _HOST.fullmatch(host):
        raise Invalid(f"the host {host[:80]!r} is neither a DNS name nor an IP address")
    return host


def to_profile(memory: int, capabilities: Collection[str], address: Address, shared: bool) -> Profile:
    return Profile(
        validation.memory("the replica's memory", memory),
        frozenset(validation.words("capabilities", capabilities, limits.CAPABILITIES)),
        Address(to_host(address.host), *to_ports(address.http_port, address.grpc_port), address.is_seldon),
        shared,
    )


def distinct(holdings: Sequence[Holding]) -> tuple[Holding, ...]:
    return tuple({(holding.definition.name, holding.version): holding for holding in holdings}.values())


def server_status(state: State, name: str) -> pb.ServerStatusResponse:
    """A server that has gone reads as one with no replicas."""
    server = state.fleet.servers.get(name) or Server(name)
    replicas = [replica for _, replica in sorted(server.replicas.items())]
    response = pb.ServerStatusResponse(
        serverName=name,
        type=pb.ServerStatusResponse.StatusUpdate,
        resources=map(_resources, replicas),
        expectedReplicas=server.declaration.expected_replicas if server.declaration else len(replicas),
        availableReplicas=len(replicas),
        numLoadedModelReplicas=sum(replica.loaded for replica in replicas),
        shared=all(replica.profile.shared for replica in replicas),
    )
    if server.declaration:
        response.declaration.MergeFromString(server.declaration.content)
        if response.declaration.HasField("kubernetesMeta"):
            response.kubernetesMeta.CopyFrom(response.declaration.kubernetesMeta)
    return response


def _resources(replica: Replica) -> pb.ServerReplicaResources:
    profile = replica.profile
    return pb.ServerReplicaResources(
        replicaIdx=replica.id.ordinal,
        totalMemoryBytes=profile.memory,
        availableMemoryBytes=max(0, replica.room.memory),
        numLoadedModels=replica.loaded,
        capabilities=sorted(profile.capabilities),
        labels=profile.labels,
        admission=_ADMISSIONS[replica.admission],
        host=profile.address.host,
        httpPort=profile.address.http_port,
        grpcPort=profile.address.grpc_port,
        gpus=(
            pb.Gpu(totalMemoryBytes=total, availableMemoryBytes=max(0, free))
            for total, free in zip(profile.gpus, replica.room.gpus, strict=True)
        ),
        totalMillicpus=profile.workshop.millicpus if profile.workshop else 0,
        availableMillicpus=max(0, replica.room.millicpus),
        runsJobs=profile.workshop is not None,
        numWorkers=len(replica.seats),
    )
