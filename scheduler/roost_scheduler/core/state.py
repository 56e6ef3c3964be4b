"""All that the core knows. The other modules are functions over it."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from roost_common import limits
from roost_scheduler.core.definitions import Kind, ReplicaId
from roost_scheduler.core.objects import Absence, Copy, Experiment, Model, Replica, Version
from roost_scheduler.core.outcome import Note, Outcome
from roost_scheduler.core.placement.fleet import Fleet
from roost_scheduler.core.placement.waiting import Waiting
from roost_scheduler.core.records import ReplicaRecord, Tombstone
from roost_scheduler.core.routes import Endpoint, Route
from roost_scheduler.core.timers import Timers


@dataclass(slots=True, eq=False)
class Recovery:
    """The wait for agents to come back, after the scheduler itself was away."""

    awaited: set[ReplicaId]
    first_serial: int  # Versions from this one on are new, and need not wait.
    held: dict[Version, None] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Gateway:
    name: str
    acked: int
    stuck: bool = False  # It fell behind for too long, and is not waited for until it catches up.


@dataclass(slots=True, eq=False)
class Publication:
    """A revision of the routes, and what waits for the gateways to take it up."""

    revision: int
    time: float
    waiters: list[Version | Copy | Experiment]


@dataclass(slots=True, eq=False)
class Routing:
    table: dict[str, Route] = field(default_factory=dict)
    revision: int = 0
    applied: int = 0  # The newest revision that every gateway worth waiting for has taken up.
    gateways: dict[str, Gateway] = field(default_factory=dict)
    unpublished: list[Version | Copy | Experiment] = field(default_factory=list)
    published: deque[Publication] = field(default_factory=deque)
    finishing: dict[Endpoint, Copy] = field(default_factory=dict)  # Out of the routes, with requests in flight.

    def reaches(self, routed: Version | Experiment) -> bool:
        return routed.routed_at is not None and routed.routed_at <= self.applied


@dataclass(slots=True, eq=False)
class Experiments:
    by_name: dict[str, Experiment] = field(default_factory=dict)
    by_default: dict[str, Experiment] = field(default_factory=dict)
    by_model: dict[str, dict[Experiment, None]] = field(default_factory=dict)
    stale: dict[Experiment, None] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class State:
    now: float
    era: int
    tickets: Iterator[int]
    serials: Iterator[int] = field(default_factory=count)

    models: dict[str, Model] = field(default_factory=dict)
    tombstones: OrderedDict[str, Tombstone] = field(default_factory=OrderedDict)
    experiments: Experiments = field(default_factory=Experiments)

    fleet: Fleet = field(default_factory=Fleet)
    known_replicas: dict[ReplicaId, ReplicaRecord] = field(default_factory=dict)
    absences: dict[ReplicaId, Absence] = field(default_factory=dict)
    leaving: dict[Replica, None] = field(default_factory=dict)  # Their agents await the end of a drain.
    recovery: Recovery | None = None
    routing: Routing = field(default_factory=Routing)

    stale: OrderedDict[str, None] = field(default_factory=OrderedDict)  # Models to reconcile, by name.
    edited: dict[Model, None] = field(default_factory=dict)  # They must be stored in this batch, reconciled or not.
    waiting: Waiting = field(default_factory=Waiting)
    timers: Timers[State] = field(default_factory=Timers)
    history: deque[Note] = field(default_factory=lambda: deque(maxlen=limits.EVENTS))
    outcome: Outcome = field(default_factory=Outcome)

    def revisit(self, version: Version) -> None:
        """Has the version's model reconciled before this batch ends, or in a large one soon after."""
        self.stale[version.definition.name] = None

    def announce(self, version: Version) -> None:
        """Tells subscribers that the status of the version's model may read differently."""
        if model := self.models.get(version.name):
            self.outcome.models[model.name] = model.newest.number

    def note(self, kind: Kind, name: str, reason: str, message: str, *, warning: bool = False) -> None:
        note = Note(self.now, kind, name, reason, message, warning)
        self.history.append(note)
        self.outcome.notes.append(note)
