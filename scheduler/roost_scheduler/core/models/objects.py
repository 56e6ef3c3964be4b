"""A model has versions, and a version has copies."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from roost_scheduler.core.definitions import Admission, Content, ModelDefinition, ReplicaId, Spec
from roost_scheduler.core.placement.resources import Demand
from roost_scheduler.core.planner import Planner
from roost_scheduler.core.records import ModelRecord
from roost_scheduler.core.routes import Address, Route
from roost_scheduler.core.servers.objects import Occupant, standing_of


class Phase(Enum):
    RESERVED = auto()  # Its room is booked, and still being cleared.
    LOADING = auto()
    LOADED = auto()
    FAILED = auto()  # Nothing is there: the copy only remembers that this replica was tried.
    WITHDRAWN = auto()  # Still loaded, until the gateways stop sending it requests.
    UNLOADING = auto()


RESERVED, LOADING, LOADED, FAILED, WITHDRAWN, UNLOADING = Phase
COMING = (RESERVED, LOADING)
GOING = (WITHDRAWN, UNLOADING)
WANTED = (LOADED, LOADING, RESERVED)
DRAINING = Admission.DRAINING


class ModelState(StrEnum):
    PROGRESSING = "ModelProgressing"
    AVAILABLE = "ModelAvailable"
    FAILED = "ModelFailed"
    SCHEDULE_FAILED = "ScheduleFailed"
    SCALED_DOWN = "ModelScaledDown"
    TERMINATING = "ModelTerminating"
    TERMINATED = "ModelTerminated"


@dataclass(slots=True, eq=False)
class Absence:
    """A replica that is out of touch, and may still be serving these versions."""

    replica: ReplicaId
    versions: dict[Version, Address] = field(repr=False)


@dataclass(slots=True, eq=False, kw_only=True)
class Copy(Occupant):
    version: Version = field(repr=False)
    phase: Phase
    since: float
    address: Address
    weight: int  # What it adds to its agent's hello.
    ticket: int = 0
    failures: int = 0  # Loads that failed here since the last that worked.
    unloads_sent: int = 0
    unload_refused: bool = False  # The latest of them.
    error: str = ""
    details: str = ""
    successor: Copy | None = None  # It is being moved there.
    sized: bool = False  # Its agent was told that the booking is enough.
    knew_content: bool = False  # Its agent was told which bytes to load.
    to_cache: bool = False  # Its agent was told to keep the artifact.
    sheltered: bool = False  # It has only just been woken, and must get to answer before it is paged out.

    @property
    def is_moving(self) -> bool:
        return self.successor is not None and self.successor.phase in WANTED and not self.successor.failures

    @property
    def stays(self) -> bool:
        """Whether nothing speaks for replacing it."""
        return self.phase in WANTED and self.replica.admission is not DRAINING and not self.is_moving

    @property
    def is_going(self) -> bool:
        return self.phase is WITHDRAWN or (self.phase is UNLOADING and self.unloads_sent == 1)

    @property
    def is_displaceable(self) -> bool:
        return self.phase in WANTED and not self.sheltered

    @property
    def is_spare(self) -> bool:
        return sum(copy.phase in WANTED for copy in self.version.copies) > self.version.minimum

    @property
    def last_used(self) -> float:
        return self.version.used_at if self.version.pageable else 0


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


class Concession(NamedTuple):
    """How many of its copies a live version has given up to its successor, and how many it keeps."""

    given: int
    kept: int


@dataclass(slots=True, eq=False)
class Version:
    number: int
    definition: ModelDefinition
    demand: Demand
    serial: int  # Rises with each version made, of any model.
    count: int  # The deployment's replicas, or what the planner has made of them.
    adopted_on: str = ""
    size: int = 0  # Of one copy: an agent's estimate, until it is measured.
    measured: bool = False
    content: Content | None = None  # Fixed by its first load.
    learned: tuple[str, ...] = ()  # Requirements that an agent found in the artifact.
    remark: str = ""  # What a user should know about how it came to be.
    copies: list[Copy] = field(default_factory=list)
    loaded: tuple[Copy, ...] = ()  # Those of its copies that are.
    absences: tuple[Absence, ...] = ()
    cached_on: tuple[ReplicaId, ...] = ()
    retired: bool = False  # For good: it is only waiting for its copies to go.
    is_rollback: bool = False
    is_rollback_target: bool = False
    short: bool = False  # Its minimum could not be placed, not counting retries of loads that failed.
    displaced_by: str = ""  # Who took the room that it now lacks.
    retry_at: float = 0
    setbacks: int = 0  # Failed loads since one last worked. Unlike a copy's failures, they outlast its replica.
    crashes: int = 0
    concession: Concession | None = None
    trial: Trial | None = None
    used_at: float = 0
    requested: bool = False  # A request has found it without a copy.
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
        return min(self.count, self.concession.kept) if self.concession else self.count

    @property
    def minimum(self) -> int:
        """How many copies make it available."""
        deployment = self.definition.deployment
        return deployment.min_replicas or (1 if deployment.autoscaling else deployment.replicas or 1)

    @property
    def pageable(self) -> bool:
        """Whether it may sleep, and be paged out."""
        deployment = self.definition.deployment
        return deployment.autoscaling is not None and not deployment.min_replicas

    @property
    def standing(self) -> int:
        return standing_of(self.definition.deployment.priority, may_be_paged_out=self.pageable)

    @property
    def identity(self) -> tuple[Spec, str]:
        return self.definition.spec, self.content.fingerprint if self.content else ""

    def has(self, content: Content | None) -> bool:
        """Whether a copy with this content is a copy of it, as far as anyone knows."""
        return not (self.content and content) or self.content.fingerprint == content.fingerprint

    @property
    def failures(self) -> int:
        """Loads that have failed, and have not been made good."""
        return sum(copy.failures for copy in self.copies)


@dataclass(slots=True, eq=False)
class Model:
    """One life of a name, from its creation to the end of its deletion."""

    name: str
    versions: list[Version]  # Oldest first. All but the live one and the newest are retired.
    era: int
    number: int  # Of the newest version, as users see it. It only rises.
    live: Version | None = None  # Takes the traffic until the newest can.
    previous: Version | None = None  # What a rollback returns to.
    planner: Planner | None = None
    deleted: bool = False
    route: Route = Route()  # noqa: RUF009 (it is frozen)
    stored: ModelRecord | None = field(default=None, repr=False)

    @property
    def newest(self) -> Version:
        return self.versions[-1]

    @property
    def serving(self) -> Version:
        """The version that requests go to, or will."""
        return self.live or self.newest

    @property
    def wakes_on_request(self) -> bool:
        """An update to no replicas never takes over, but it does switch the model off."""
        return self.serving.pageable and (self.newest.pageable or self.newest.count > 0)
