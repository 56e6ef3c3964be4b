"""What the client's other calls return."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from roost.kinds import Kind
from roost.statuses import Copy, ModelStatus
from roost_proto import control_pb2 as pb


@dataclass(frozen=True, slots=True)
class Applied:
    kind: Kind
    name: str
    change: str  # created, changed or unchanged.
    version: int  # Of a model.

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    @classmethod
    def of(cls, message: pb.Applied) -> Self:
        change = pb.Applied.Change.Name(message.change).lower()
        return cls(Kind[pb.Kind.Name(message.object.kind)], message.object.name, change, message.version)


@dataclass(frozen=True, slots=True)
class Fit:
    """How a server (`pool`) or a replica (`pool/0`) suits a model."""

    name: str
    fits: bool
    reason: str
    replicas: tuple["Fit", ...] = ()

    @classmethod
    def of(cls, message: pb.ServerFit) -> Self:
        replicas = (Fit(f"{message.server}/{each.replica}", each.fits, each.reason) for each in message.replicas)
        return cls(message.server, message.fits, message.reason, tuple(replicas))


@dataclass(frozen=True, slots=True)
class PlacedCopy(Copy):
    version: int
    server: str
    failed_attempts: int


@dataclass(frozen=True, slots=True)
class Explanation:
    status: ModelStatus
    servers: tuple[Fit, ...]  # For the newest version.
    copies: tuple[PlacedCopy, ...]  # Of every version.
    next_retry: datetime | None

    @classmethod
    def of(cls, message: pb.Explanation) -> Self:
        return cls(
            status=ModelStatus.of(message.status),
            servers=tuple(map(Fit.of, message.servers)),
            copies=tuple(map(_placed_copy, message.copies)),
            next_retry=message.next_retry.ToDatetime(UTC) if message.HasField("next_retry") else None,
        )


def _placed_copy(message: pb.CopyDetail) -> PlacedCopy:
    copy = Copy.of(message.replica, message.status)
    return PlacedCopy(copy.replica, copy.state, copy.reason, message.version, message.server, message.failed_attempts)


@dataclass(frozen=True, slots=True)
class Event:
    time: datetime
    kind: Kind | None  # None for the scheduler itself.
    name: str
    reason: str
    message: str
    warning: bool

    @classmethod
    def of(cls, event: pb.Event) -> Self:
        kind = Kind.__members__.get(pb.Kind.Name(event.object.kind))
        return cls(event.time.ToDatetime(UTC), kind, event.object.name, event.reason, event.message, event.warning)


@dataclass(frozen=True, slots=True)
class DrainProgress:
    copies_left: int
    stranded: dict[str, str]  # Some of the models that cannot move yet, and why.

    @classmethod
    def of(cls, message: pb.DrainProgress) -> Self:
        return cls(message.copies_left, dict(sorted(message.stranded.items())))
