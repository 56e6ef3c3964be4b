"""What users ask for, and what agents say they are.

The core reads only the fields that it decides on. The rest travels as bytes that the API layer wrote and reads back.
"""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from roost_scheduler.core.routes import Address


class Kind(StrEnum):
    MODEL = "model"
    SERVER = "server"
    EXPERIMENT = "experiment"


class Spec(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a version is. Two specs are the same version exactly when they are equal."""

    content: bytes
    requirements: tuple[str, ...] = ()
    memory: int = 0
    server: str = ""


class Canary(Struct, frozen=True, gc=False):
    """A field left at zero takes its default."""

    steps: tuple[int, ...] = ()
    step_seconds: float = 0
    min_requests: int = 0


class Deployment(Struct, frozen=True, gc=False, omit_defaults=True):
    """How a model is run. Changing it makes no new version."""

    replicas: int = 1
    min_replicas: int = 0
    max_replicas: int = 0
    log_payloads: bool = False
    canary: Canary | None = None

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


class ServerDefinition(Struct, frozen=True, gc=False):
    name: str
    expected_replicas: int
    content: bytes = b""


class Share(NamedTuple):
    model: str
    amount: int


class ExperimentDefinition(Struct, frozen=True, gc=False):
    name: str
    candidates: tuple[Share, ...]  # By weight.
    default: str = ""
    mirror: Share | None = None  # By percent.
    content: bytes = b""

    @property
    def models(self) -> list[str]:
        return [share.model for share in (*self.candidates, self.mirror) if share]


Definition = ModelDefinition | ServerDefinition | ExperimentDefinition


class ReplicaId(NamedTuple):
    server: str
    ordinal: int

    def __str__(self) -> str:
        return f"{self.server}/{self.ordinal}"


class Profile(Struct, frozen=True):
    """What a replica offers."""

    memory: int
    capabilities: frozenset[str]
    address: Address
    shared: bool = True
    labels: frozenset[tuple[str, str]] = frozenset()


class Admission(StrEnum):
    OPEN = "open"
    CORDONED = "cordoned"
    DRAINING = "draining"
