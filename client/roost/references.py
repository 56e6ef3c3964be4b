"""Names as users write them, checked and put as the protocol wants them."""

import re
from collections.abc import Sequence
from typing import Protocol

from roost.errors import InvalidRequest, quoted
from roost.kinds import Kind
from roost_common import limits
from roost_common.words import count
from roost_proto import control_pb2, scheduler_pb2

UPLOAD_SCHEME = "upload://"


class _Labelled(Protocol):
    @property
    def label(self) -> str: ...


def first_of(objects: Sequence[_Labelled]) -> str:
    """`model/iris (and 2 others)`."""
    return objects[0].label + (f" (and {count(len(objects) - 1, 'other')})" if len(objects) > 1 else "")


def checked(kind: Kind, name: str) -> str:
    if problem := limits.name_problem(name):
        raise InvalidRequest(f"the {kind}'s name {problem}")
    return name


def reference(kind: Kind, name: str | None, namespace: str = "") -> control_pb2.Reference:
    return control_pb2.Reference(
        kind=control_pb2.Kind.Value(kind.name), name="" if name is None else checked(kind, name), namespace=namespace
    )


def metadata_of(definition: control_pb2.Object) -> scheduler_pb2.KubernetesMeta:
    match definition.WhichOneof("definition"):
        case "model":
            return definition.model.meta.kubernetesMeta
        case "server":
            return definition.server.kubernetesMeta
        case "experiment":
            return definition.experiment.kubernetesMeta
    return definition.job.meta


def namespace_of(definition: control_pb2.Object) -> str:
    return metadata_of(definition).namespace or "default"


def replica_selector(target: str) -> control_pb2.ReplicaSelector:
    """`pool` or `pool/0`."""
    server, slash, replica = target.partition("/")
    if slash and not re.fullmatch(r"[0-9]{1,9}", replica):
        raise InvalidRequest(f"{quoted(target)} is no server or replica: write SERVER or SERVER/N, such as pool/0")
    return control_pb2.ReplicaSelector(server=checked(Kind.SERVER, server), replica=int(replica) if slash else None)
