"""What users ask for, and what agents say they are.

The core reads only the fields that it decides on. The rest travels as bytes that the API layer wrote and reads back.
"""

from enum import IntEnum, StrEnum
from typing import ClassVar, NamedTuple

from msgspec import Struct, field

from roost_scheduler.core.routes import Address

Labels = tuple[tuple[str, str], ...]  # Sorted.


class Kind(StrEnum):
    MODEL = "model"
    SERVER = "server"
    EXPERIMENT = "experiment"
    JOB = "job"


class Spec(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a version is, but for the bytes at its URI. Any change to it is a new version."""

    content: bytes
    requirements: tuple[str, ...] = ()
    memory: int = 0
    server: str = ""
    gpus: int = 0
    gpu_memory: int = 0
    selector: Labels = ()
    upload: str = ""  # The digest of the upload that its URI names, if it names one.


class Content(Struct, frozen=True, gc=False):
    """Which bytes a version's artifact is, and what its source said of them."""

    fingerprint: str
    stamp: str = ""


class Canary(Struct, frozen=True, gc=False):
    """A field left at zero takes its default."""

    steps: tuple[int, ...] = ()
    step_seconds: float = 0
    min_requests: int = 0


class Autoscaling(Struct, frozen=True, gc=False):
    """A field left at zero takes its default."""

    target_queue: float = 0
    idle_seconds: float = 0


class Deployment(Struct, frozen=True, gc=False, omit_defaults=True):
    """How a model is run. Changing it makes no new version."""

    replicas: int = 1
    min_replicas: int = 0
    max_replicas: int = 0
    log_payloads: bool = False
    canary: Canary | None = None
    autoscaling: Autoscaling | None = None
    priority: int = 0
    spread_by: str = ""
    recreate: bool = False

    def bounds_problem(self) -> str | None:
        if self.max_replicas and self.min_replicas > self.max_replicas:
            return f"minReplicas ({self.min_replicas}) is above maxReplicas ({self.max_replicas})"
        if self.replicas < self.min_replicas:
            return f"replicas ({self.replicas}) is below minReplicas ({self.min_replicas})"
        if self.max_replicas and self.replicas > self.max_replicas:
            return f"replicas ({self.replicas}) is above maxReplicas ({self.max_replicas})"
        return None


class ModelDefinition(Struct, frozen=True, gc=False, omit_defaults=True):
    name: str
    spec: Spec
    deployment: Deployment = Deployment()
    metadata: bytes = b""
    namespace: str = ""
    kind: ClassVar[Kind] = Kind.MODEL

    @property
    def weight(self) -> int:
        """No less than the bytes that it takes in a message."""
        return 400 + len(self.spec.content) + len(self.metadata)


class ServerDefinition(Struct, frozen=True, gc=False):
    name: str
    expected_replicas: int
    content: bytes = b""
    namespace: str = ""
    kind: ClassVar[Kind] = Kind.SERVER


class Share(NamedTuple):
    model: str
    amount: int


class ExperimentDefinition(Struct, frozen=True, gc=False):
    name: str
    candidates: tuple[Share, ...]  # By weight.
    default: str = ""
    mirror: Share | None = None  # By percent.
    content: bytes = b""
    namespace: str = ""
    kind: ClassVar[Kind] = Kind.EXPERIMENT

    @property
    def models(self) -> list[str]:
        return [share.model for share in (*self.candidates, self.mirror) if share]


class RestartPolicy(IntEnum):
    ON_FAILURE = 0
    NEVER = 1
    ALWAYS = 2
    EXIT_CODE = 3


class Cleanup(IntEnum):
    LET_FINISH = 0
    STOP = 1
    PURGE = 2


class WorkerGroup(Struct, frozen=True, gc=False, omit_defaults=True):
    name: str
    count: int
    memory: int
    millicpus: int
    grace_seconds: int
    content: bytes = b""
    leader: bool = False
    restart_policy: RestartPolicy = RestartPolicy.ON_FAILURE
    gpus: int = 0
    image: str = ""
    selector: Labels = ()
    server: str = ""


class Elastic(Struct, frozen=True, gc=False):
    min_workers: int
    max_workers: int
    target_queue: float = 0


class JobDefinition(Struct, frozen=True, gc=False, omit_defaults=True):
    name: str
    groups: tuple[WorkerGroup, ...]
    backoff_limit: int
    elastic: Elastic | None = None
    deadline_seconds: int | None = None
    ttl_seconds: int | None = None
    suspend: bool | None = None  # None leaves a job as it is.
    priority: int = 0
    cleanup: Cleanup = Cleanup.LET_FINISH
    content: bytes = b""
    namespace: str = ""
    kind: ClassVar[Kind] = Kind.JOB


Definition = ModelDefinition | ServerDefinition | ExperimentDefinition | JobDefinition


class ReplicaId(NamedTuple):
    server: str
    ordinal: int

    def __str__(self) -> str:
        return f"{self.server}/{self.ordinal}"


class Workshop(Struct, frozen=True):
    """What a replica offers to jobs."""

    millicpus: int = 0
    images: tuple[str, ...] = ()
    host: str = ""
    machine: str = ""
    lease_seconds: float = 0


class Profile(Struct, frozen=True):
    """What a replica offers."""

    memory: int
    capabilities: frozenset[str]
    address: Address
    shared: bool = True
    labels: dict[str, str] = field(default_factory=dict)
    gpus: tuple[int, ...] = ()  # The memory of each.
    workshop: Workshop | None = None
    knows_content: bool = False  # It can look at a URI, hand content over, and show logs.


class Admission(StrEnum):
    OPEN = "open"
    CORDONED = "cordoned"
    DRAINING = "draining"
