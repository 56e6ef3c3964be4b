"""What the client's other calls return."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Self

from roost.kinds import Kind
from roost.statuses import Copy, JobStatus, ModelStatus
from roost_common.words import count
from roost_proto import control_pb2 as pb


def _kind(reference: pb.Reference) -> Kind:
    return Kind[pb.Kind.Name(reference.kind)]


class Check(Enum):
    """What came of looking at the URI of a model that kept its version."""

    SAME_CONTENT = auto()
    NEW_CONTENT = auto()
    UPLOADED = auto()  # Only another apply can change its content.
    TOO_EARLY = auto()
    NO_AGENT = auto()
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class Applied:
    kind: Kind
    name: str
    change: str  # created, changed or unchanged.
    version: int  # Of a model; for a job, its run.
    scaled: bool = False  # From `scale`: a wait is then for every copy, not only the minimum.
    check: Check | None = None
    problem: str = ""  # Why the check is owed, or failed.

    @property
    def is_check_owed(self) -> bool:
        """A wait makes it."""
        return self.check in (Check.TOO_EARLY, Check.NO_AGENT)

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    @classmethod
    def of(cls, message: pb.Applied, *, scaled: bool = False) -> Self:
        change = pb.Applied.Change.Name(message.change).lower()
        return cls(_kind(message.object), message.object.name, change, message.version, scaled)


@dataclass(frozen=True, slots=True)
class Removal:
    kind: Kind
    name: str
    namespace: str

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"


@dataclass(frozen=True, slots=True)
class UploadProgress:
    """In bytes, of all that one apply has to send."""

    sent: int
    total: int


@dataclass(frozen=True, slots=True)
class Fit:
    """How a server (`pool`) or a replica (`pool/0`) suits a model or a job."""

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
    gpus: tuple[int, ...]
    since: datetime
    details: str  # Of its last failure: a traceback, or what the server wrote.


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
            next_retry=_next_retry(message),
        )


@dataclass(frozen=True, slots=True)
class JobExplanation:
    status: JobStatus
    servers: tuple[Fit, ...]
    next_retry: datetime | None

    @classmethod
    def of(cls, message: pb.Explanation) -> Self:
        return cls(JobStatus.of(message.job), tuple(map(Fit.of, message.servers)), _next_retry(message))


def _next_retry(message: pb.Explanation) -> datetime | None:
    return message.next_retry.ToDatetime(UTC) if message.HasField("next_retry") else None


def _placed_copy(message: pb.CopyDetail) -> PlacedCopy:
    copy = Copy.of(message.replica, message.status)
    return PlacedCopy(
        copy.replica,
        copy.state,
        copy.reason,
        copy.http_port,
        message.version,
        message.server,
        message.failed_attempts,
        tuple(message.gpus),
        message.status.lastChangeTimestamp.ToDatetime(UTC),
        message.details,
    )


@dataclass(frozen=True, slots=True)
class Event:
    time: datetime
    kind: Kind | None  # None for the scheduler itself.
    name: str
    reason: str
    message: str
    warning: bool
    by: str = ""  # The token or certificate that asked for it.

    @classmethod
    def of(cls, event: pb.Event) -> Self:
        kind = Kind.__members__.get(pb.Kind.Name(event.object.kind))
        time = event.time.ToDatetime(UTC)
        return cls(time, kind, event.object.name, event.reason, event.message, event.warning, event.by)


@dataclass(frozen=True, slots=True)
class Forecast:
    """Where a model or a job would go."""

    kind: Kind
    name: str
    fits: bool
    replicas: tuple[str, ...]
    reason: str

    @classmethod
    def of(cls, message: pb.Forecast) -> Self:
        return cls(_kind(message.object), message.object.name, message.fits, tuple(message.replicas), message.reason)


@dataclass(frozen=True, slots=True)
class Plan:
    """What would follow from an apply, if every load worked."""

    results: tuple[Applied, ...]
    forecasts: tuple[Forecast, ...]
    evictions: tuple[Event, ...]

    @classmethod
    def of(cls, message: pb.ApplyResponse) -> Self:
        return cls(
            tuple(map(Applied.of, message.results)),
            tuple(map(Forecast.of, message.forecasts)),
            tuple(map(Event.of, message.evictions)),
        )


@dataclass(frozen=True, slots=True)
class DrainProgress:
    copies_left: int  # Workers too.
    stranded: dict[str, str]  # Some of the models, and jobs as job/NAME, that cannot move yet, and why.

    @property
    def obstacles(self) -> dict[str, str]:
        """`stranded`, by labels such as `model/iris`."""
        return {name if "/" in name else f"model/{name}": reason for name, reason in self.stranded.items()}

    @property
    def remainder(self) -> str:
        if any(name.startswith("job/") for name in self.stranded):
            return count(self.copies_left, "copy or worker", "copies and workers")
        return count(self.copies_left, "copy", "copies")

    @classmethod
    def of(cls, message: pb.DrainProgress) -> Self:
        return cls(message.copies_left, dict(sorted(message.stranded.items())))
