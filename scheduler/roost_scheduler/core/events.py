"""Everything that can happen to the core, beside the passing of time."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from roost_common.roles import Grant
from roost_scheduler.core.definitions import (
    Admission,
    Content,
    Definition,
    Kind,
    ModelDefinition,
    Profile,
    ReplicaId,
    WorkerGroup,
)
from roost_scheduler.core.routes import GatewayEvent

# From users


class _FromUser(Struct, frozen=True, kw_only=True):
    by: str = ""  # The name of a token or a certificate.


class Apply(_FromUser, frozen=True):
    definitions: tuple[Definition, ...]
    rerun: bool = False


class Delete(_FromUser, frozen=True):
    objects: tuple[tuple[Kind, str], ...]
    namespaces: tuple[str, ...] = ()  # If given, where each object must be.


class Scale(_FromUser, frozen=True):
    model: str
    replicas: int


class Rollback(_FromUser, frozen=True):
    model: str


class Finding(NamedTuple):
    model: str
    version: int
    content: Content | None  # What its URI holds now, if that was looked up.


class Refresh(_FromUser, frozen=True):
    findings: tuple[Finding, ...]


class Suspend(_FromUser, frozen=True):
    job: str
    suspended: bool


class Admit(_FromUser, frozen=True):
    """Cordons, drains or reopens one replica, or with no ordinal a whole server."""

    server: str
    ordinal: int | None
    admission: Admission


class CreateToken(_FromUser, frozen=True):
    name: str
    digest: bytes
    grant: Grant


class RevokeToken(_FromUser, frozen=True):
    name: str


UserEvent = Apply | Delete | Scale | Rollback | Refresh | Suspend | Admit | CreateToken | RevokeToken

# From agents. A session is one stream; its number is never used again.


class Condition(Enum):
    """What an agent says of a copy."""

    LOADING = auto()
    LOADED = auto()
    FAILED = auto()
    LOST = auto()
    UNLOADING = auto()
    UNLOADED = auto()
    UNLOAD_FAILED = auto()
    NEEDS_ROOM = auto()
    CONTENT_GONE = auto()


class WorkerCondition(Enum):
    RUNNING = auto()
    EXITED = auto()
    UNSTARTABLE = auto()
    LOST = auto()


class Holding(Struct, frozen=True, gc=False):
    definition: ModelDefinition
    version: int
    ticket: int = 0
    condition: Condition = Condition.LOADED
    memory: int = 0
    gpus: tuple[int, ...] = ()
    ports: tuple[int, int] | None = None
    content: Content | None = None


class Report(Struct, frozen=True, gc=False):
    model: str
    version: int
    ticket: int | None  # Seldon's agents have none.
    condition: Condition
    error: str = ""
    memory: int = 0
    ports: tuple[int, int] | None = None  # If the copy does not serve on its replica's own.
    content: Content | None = None
    details: str = ""
    requirements: tuple[str, ...] = ()


class WorkerReport(NamedTuple):
    worker: int
    condition: WorkerCondition
    exit_code: int = 0
    error: str = ""
    master_port: int = 0
    queue: float | None = None


class WorkerHolding(NamedTuple):
    report: WorkerReport
    group: WorkerGroup
    gpus: tuple[int, ...] = ()


class Hello(Struct, frozen=True):
    replica: ReplicaId
    session: int
    profile: Profile
    holdings: tuple[Holding, ...] = ()
    workers: tuple[WorkerHolding, ...] = ()
    cached: tuple[tuple[str, int], ...] = ()


class Reported(Struct, frozen=True):
    replica: ReplicaId
    session: int
    reports: tuple[Report, ...]
    workers: tuple[WorkerReport, ...] = ()


class Leaving(Struct, frozen=True):
    replica: ReplicaId
    session: int


class Disconnected(Struct, frozen=True):
    replica: ReplicaId
    session: int


SessionEvent = Reported | Leaving | Disconnected

# From the scheduler itself


class Wake(Struct, frozen=True):
    """A request is waiting at a gateway."""

    model: str


class Stalled(Struct, frozen=True):
    """The scheduler did not run for so long that its agents will have hung up."""


Event = UserEvent | Hello | SessionEvent | Wake | Stalled | GatewayEvent
