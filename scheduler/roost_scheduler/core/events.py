"""Everything that can happen to the core, beside the passing of time."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from roost_scheduler.core.definitions import Admission, Definition, Kind, ModelDefinition, Profile, ReplicaId
from roost_scheduler.core.routes import GatewayEvent

# From users


class Apply(Struct, frozen=True):
    definitions: tuple[Definition, ...]
    dry_run: bool = False


class Delete(Struct, frozen=True):
    objects: tuple[tuple[Kind, str], ...]


class Scale(Struct, frozen=True):
    model: str
    replicas: int


class Rollback(Struct, frozen=True):
    model: str


class Admit(Struct, frozen=True):
    """Cordons, drains or reopens one replica, or with no ordinal a whole server."""

    server: str
    ordinal: int | None
    admission: Admission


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


class Holding(NamedTuple):
    definition: ModelDefinition
    version: int
    ticket: int = 0
    condition: Condition = Condition.LOADED


class Report(NamedTuple):
    model: str
    version: int
    ticket: int | None  # Seldon's agents have none.
    condition: Condition
    error: str = ""


class Hello(Struct, frozen=True):
    replica: ReplicaId
    session: int
    profile: Profile
    holdings: tuple[Holding, ...] = ()


class Reported(Struct, frozen=True):
    replica: ReplicaId
    session: int
    reports: tuple[Report, ...]


class Leaving(Struct, frozen=True):
    replica: ReplicaId
    session: int


class Disconnected(Struct, frozen=True):
    replica: ReplicaId
    session: int


# From the scheduler itself


class Stalled(Struct, frozen=True):
    """The scheduler did not run for so long that its agents will have hung up."""


Event = Apply | Delete | Scale | Rollback | Admit | Hello | Reported | Leaving | Disconnected | Stalled | GatewayEvent
