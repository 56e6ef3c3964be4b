"""What outlives the scheduler. These types are the store's format: a new field needs a default."""

from msgspec import Struct

from roost_scheduler.core.definitions import (
    Admission,
    ExperimentDefinition,
    ModelDefinition,
    ReplicaId,
    ServerDefinition,
    Spec,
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
    # Where requests go. It keeps the gateways' table whole across a restart, and counts for nothing else.
    routed_to: tuple[ReplicaId, ...] = ()
    adopted_on: str = ""
    canary_step: int | None = None
    rejection: str = ""


class ModelRecord(_Record, frozen=True):
    versions: tuple[VersionRecord, ...]
    era: int
    live: int = 0
    previous: Spec | None = None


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
    address: Address
    era: int
    connected: bool


class CordonRecord(_Record, frozen=True):
    server: str
    ordinal: int | None
    admission: Admission


class GatewayRecord(_Record, frozen=True):
    name: str


Record = ModelRecord | Tombstone | ServerRecord | ExperimentRecord | ReplicaRecord | CordonRecord | GatewayRecord
