"""The things that the core keeps track of. A server is a pool of replicas; a model has versions, which have copies."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from sortedcontainers import SortedList

from roost_scheduler.core.definitions import (
    Admission,
    ExperimentDefinition,
    ModelDefinition,
    Profile,
    ReplicaId,
    ServerDefinition,
    Spec,
)
from roost_scheduler.core.placement.resources import Demand
from roost_scheduler.core.records import ModelRecord
from roost_scheduler.core.routes import Address, Route


class Phase(Enum):
    LOADING = auto()
    LOADED = auto()
    FAILED = auto()  # Nothing is there: the copy only remembers that this replica was tried.
    WITHDRAWN = auto()  # Still loaded, until the gateways stop sending it requests.
    UNLOADING = auto()


LOADING, LOADED, FAILED, WITHDRAWN, UNLOADING = Phase


class ModelState(StrEnum):
    PROGRESSING = "ModelProgressing"
    AVAILABLE = "ModelAvailable"
    FAILED = "ModelFailed"
    SCHEDULE_FAILED = "ScheduleFailed"
    SCALED_DOWN = "ModelScaledDown"
    TERMINATING = "ModelTerminating"
    TERMINATED = "ModelTerminated"


@dataclass(slots=True, eq=False)
class Server:
    name: str
    declaration: ServerDefinition | None = None
    replicas: dict[int, Replica] = field(default_factory=dict)
    by_room: SortedList[tuple[int, int, Replica]] = field(default_factory=SortedList, repr=False)
    cordons: dict[int | None, Admission] = field(default_factory=dict)  # None stands for every replica.


@dataclass(slots=True, eq=False)
class Replica:
    """A replica whose agent is connected. It lasts for one session."""

    id: ReplicaId
    session: int
    profile: Profile
    server: Server = field(repr=False)
    free_memory: int
    admission: Admission = Admission.OPEN
    leaving: bool = False
    loaded: int = 0  # How many of its copies are.
    copies: dict[tuple[str, int], Copy] = field(default_factory=dict, repr=False)

    @property
    def room_entry(self) -> tuple[int, int, Replica]:
        return self.free_memory, -self.id.ordinal, self


@dataclass(slots=True, eq=False)
class Absence:
    """A replica that is out of touch, and may still be serving these versions."""

    replica: ReplicaId
    address: Address
    versions: list[Version] = field(default_factory=list, repr=False)


@dataclass(slots=True, eq=False)
class Copy:
    version: Version = field(repr=False)
    replica: Replica
    phase: Phase
    since: float
    ticket: int = 0
    booked: int = 0
    failures: int = 0  # Loads that failed here since the last that worked.
    unloads_sent: int = 0
    error: str = ""


@dataclass(slots=True, eq=False)
class Tally:
    answered: int = 0
    failed: int = 0


@dataclass(slots=True, eq=False)
class Trial:
    """A new version's progress through the steps of its canary."""

    step: int = 0
    step_ends: float | None = None  # Unset until the step takes traffic.
    answered_in_step: int = 0
    new: Tally = field(default_factory=Tally)
    old: Tally = field(default_factory=Tally)
    rejection: str = ""


@dataclass(slots=True, eq=False)
class Version:
    number: int
    definition: ModelDefinition
    demand: Demand
    serial: int  # Rises with each version made, of any model.
    adopted_on: str = ""
    copies: list[Copy] = field(default_factory=list)
    absences: tuple[Absence, ...] = ()
    retired: bool = False  # For good: it is only waiting for its copies to go.
    short: bool = False  # Its minimum could not be placed, not counting retries of loads that failed.
    retry_at: float = 0
    crashes: int = 0
    trial: Trial | None = None
    routed_at: int | None = None  # The revision of the routes since which it has had a copy in them.
    noted: ModelState | None = None  # The state that history last recorded, and when.
    noted_at: float = 0

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def key(self) -> tuple[str, int]:
        return self.definition.name, self.number

    @property
    def wanted(self) -> int:
        """How many copies it should have."""
        if self.retired or (self.trial and self.trial.rejection):
            return 0
        return self.definition.deployment.replicas

    @property
    def minimum(self) -> int:
        """How many copies make it available."""
        deployment = self.definition.deployment
        return max(1, deployment.min_replicas or deployment.replicas)

    @property
    def loaded(self) -> list[Copy]:
        return [copy for copy in self.copies if copy.phase is LOADED]


@dataclass(slots=True, eq=False)
class Model:
    """One life of a name, from its creation to the end of its deletion."""

    name: str
    versions: list[Version]  # Oldest first. All but the live one and the newest are retired.
    era: int
    live: Version | None = None  # Takes the traffic until the newest can.
    previous: Spec | None = None  # What a rollback returns to.
    deleted: bool = False
    route: Route = Route()  # noqa: RUF009 (it is frozen)
    stored: ModelRecord | None = field(default=None, repr=False)

    @property
    def newest(self) -> Version:
        return self.versions[-1]


@dataclass(slots=True, eq=False)
class Experiment:
    definition: ExperimentDefinition
    routed_at: int | None = None  # The revision of the routes since which it has split traffic.
