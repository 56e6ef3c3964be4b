"""Names as users write them, checked and put as the protocol wants them."""

import re

from roost.errors import InvalidRequest, quoted
from roost.kinds import Kind
from roost_common import limits
from roost_proto import control_pb2


def checked(kind: Kind, name: str) -> str:
    if problem := limits.name_problem(name):
        raise InvalidRequest(f"the {kind}'s name {problem}")
    return name


def reference(kind: Kind, name: str | None) -> control_pb2.Reference:
    return control_pb2.Reference(
        kind=control_pb2.Kind.Value(kind.name), name="" if name is None else checked(kind, name)
    )


def replica_selector(target: str) -> control_pb2.ReplicaSelector:
    """`pool` or `pool/0`."""
    server, slash, replica = target.partition("/")
    if slash and not re.fullmatch(r"[0-9]{1,9}", replica):
        raise InvalidRequest(f"{quoted(target)} is no server or replica: write SERVER or SERVER/N, such as pool/0")
    return control_pb2.ReplicaSelector(server=checked(Kind.SERVER, server), replica=int(replica) if slash else None)
