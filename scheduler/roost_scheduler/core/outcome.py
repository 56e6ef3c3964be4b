"""What the core answers, and what it asks to have done."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from roost_scheduler.core.definitions import Content, Kind, ModelDefinition, WorkerGroup
from roost_scheduler.core.jobs.objects import Job
from roost_scheduler.core.records import Key, Record
from roost_scheduler.core.routes import Endpoint, Route


class Rejected(Exception):
    """An event that was turned down, and changed nothing. `position` is the offender's place in a batch."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position


class Invalid(Rejected):
    """Wrong whatever the state of the cluster."""


class Unknown(Rejected):
    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f"there is no {kind} named {name[:200]!r}")


class Conflict(Rejected):
    """Wrong as things stand."""


class OverLimit(Rejected):
    pass


class Change(Enum):
    UNCHANGED = auto()
    CREATED = auto()
    CHANGED = auto()


class Applied(NamedTuple):
    kind: Kind
    name: str
    change: Change
    version: int = 0
    kept_version: bool = False


class Order(Struct, frozen=True, gc=False):
    """Tells an agent to load a version, or to unload it."""

    load: bool
    definition: ModelDefinition
    version: int
    ticket: int
    memory: int = 0
    sized: bool = False
    gpus: tuple[int, ...] = ()
    cache: bool = False
    content: Content | None = None


# An order to unload that only clears an agent's cache, and needs no answer.
NO_TICKET = 0


class Start(NamedTuple):
    worker: int
    job: str
    attempt: int
    rank: int
    world_size: int
    group: WorkerGroup
    gpus: tuple[int, ...]
    master: tuple[str, int]  # With port 0, the agent chooses one.


@dataclass(frozen=True, slots=True)
class Stop:
    worker: int


@dataclass(frozen=True, slots=True)
class Purge:
    worker: int


WorkerOrder = Start | Stop | Purge


class Note(Struct, frozen=True, gc=False):
    """One line of history."""

    time: float
    kind: Kind | None  # None for the scheduler itself.
    name: str
    reason: str
    message: str
    warning: bool = False
    by: str = ""


@dataclass(slots=True)
class Outcome:
    """The effects of one batch. The writes must be committed before any of the others is carried out."""

    writes: dict[Key, Record | None] = field(default_factory=dict)

    # For agents, by session
    orders: defaultdict[int, list[Order]] = field(default_factory=lambda: defaultdict(list))
    worker_orders: defaultdict[int, list[WorkerOrder]] = field(default_factory=lambda: defaultdict(list))
    hurried: set[int] = field(default_factory=set)  # The others' orders are only for what was applied.
    displaced: list[int] = field(default_factory=list)
    drained: dict[int, bool] = field(default_factory=dict)  # True if no model was left behind.

    # For gateways
    revision: int = 0
    routes: dict[str, Route | None] = field(default_factory=dict)
    unrouted: list[Endpoint] = field(default_factory=list)  # Each awaits RequestsEnded.

    # For subscribers: whose status may have changed. Each comes with what is needed to tell of it once it has gone.
    models: dict[str, int] = field(default_factory=dict)
    servers: dict[str, None] = field(default_factory=dict)
    experiments: dict[str, None] = field(default_factory=dict)
    jobs: dict[str, Job] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    deadline: float | None = None  # When to settle again, even if nothing happens.
