"""What outlives the scheduler. These types are the store's format: a new field needs a default."""

from enum import StrEnum

from msgspec import Struct

from roost_common.roles import Role
from roost_scheduler.core.definitions import (
    Admission,
    Content,
    ExperimentDefinition,
    JobDefinition,
    ModelDefinition,
    ReplicaId,
    ServerDefinition,
    WorkerGroup,
)
from roost_scheduler.core.routes import Address

# The kind of object, and its name. A model and its tombstone share a key.
Key = tuple[str, str]

# An era is the time between two restores. What a user last touched in an earlier one may be out of date.
FIRST_ERA = 1
NO_USER_ERA = 0


class _Record(Struct, frozen=True, gc=False, omit_defaults=True, tag=True):
    pass


class VersionRecord(Struct, frozen=True, gc=False, omit_defaults=True):
    number: int
    definition: ModelDefinition
    count: int
    # Where requests go. It keeps the gateways' table whole across a restart, and counts for nothing else.
    routed_to: tuple[tuple[ReplicaId, Address], ...] = ()
    adopted_on: str = ""
    canary_step: int | None = None
    rejection: str = ""
    size: int = 0
    measured: bool = False
    content: Content | None = None
    learned: tuple[str, ...] = ()
    remark: str = ""
    setbacks: int = 0
    is_rollback: bool = False


class ModelRecord(_Record, frozen=True):
    versions: tuple[VersionRecord, ...]
    era: int
    live: int = 0
    previous: VersionRecord | None = None
    number: int = 0  # Where it is not that of its last version.


class Tombstone(_Record, frozen=True):
    name: str
    version: int
    era: int
    time: float


class ServerRecord(_Record, frozen=True):
    definition: ServerDefinition


class ExperimentRecord(_Record, frozen=True):
    definition: ExperimentDefinition


class ReplicaRecord(_Record, frozen=True):
    replica: ReplicaId
    era: int
    connected: bool


class CordonRecord(_Record, frozen=True):
    server: str
    ordinal: int | None
    admission: Admission


class GatewayRecord(_Record, frozen=True):
    name: str


class TokenRecord(_Record, frozen=True):
    name: str
    digest: bytes
    role: Role
    server: str
    created_at: float
    created_by: str


class Stage(StrEnum):
    """Of a worker."""

    RESERVED = "Reserved"
    STARTING = "Starting"
    RUNNING = "Running"
    STOPPING = "Stopping"
    ENDED = "Ended"


class Ending(StrEnum):
    EXITED = "exited"
    STOPPED = "stopped"
    UNSTARTABLE = "unstartable"
    LOST = "lost"


class WorkerRecord(Struct, frozen=True, gc=False):
    id: int
    rank: int
    group: WorkerGroup
    replica: ReplicaId
    machine: str
    lease: float
    gpus: tuple[int, ...]
    stage: Stage
    ending: Ending | None
    exit_code: int
    error: str
    lapses_at: float | None


class RunRecord(Struct, frozen=True, gc=False):
    number: int
    started_at: float
    count: int
    attempt: int
    failures: int
    restart_at: float
    interruption: str
    halting: bool
    master: tuple[str, int] | None
    result: str | None
    verdict: str
    finished_at: float


class JobRecord(_Record, frozen=True):
    definition: JobDefinition
    run: RunRecord
    gang: tuple[WorkerRecord, ...] = ()
    former: tuple[WorkerRecord, ...] = ()
    deleted: bool = False


Record = (
    ModelRecord
    | Tombstone
    | ServerRecord
    | ExperimentRecord
    | ReplicaRecord
    | CordonRecord
    | GatewayRecord
    | JobRecord
    | TokenRecord
)
