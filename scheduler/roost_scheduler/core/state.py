"""All that the core knows. The other modules are functions over it."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from roost_common import limits
from roost_scheduler.core.agenda import Agenda
from roost_scheduler.core.definitions import Kind, ReplicaId
from roost_scheduler.core.jobs.objects import Jobs
from roost_scheduler.core.models.objects import Absence, Copy, Model, Version
from roost_scheduler.core.outcome import Note, Outcome
from roost_scheduler.core.placement.fleet import Fleet
from roost_scheduler.core.placement.waiting import Waiting
from roost_scheduler.core.records import ReplicaRecord, TokenRecord, Tombstone
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.timers import Timers
from roost_scheduler.core.traffic.objects import Experiments, Routing

# A status has the whole of a long error. The whole history must fit in one message.
NOTE_LENGTH = 1000


@dataclass(slots=True, eq=False)
class Recovery:
    """The wait for agents to come back, after the scheduler itself was away."""

    awaited: set[ReplicaId]
    first_serial: int  # Versions from this one on are new, and need not wait.
    held: dict[Version, None] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Moves:
    """Reasons to move copies that have not been looked into yet."""

    newcomers: dict[Replica, float] = field(default_factory=dict)  # With the end of their probation.
    room_changed: bool = False
    waiters: list[Version] = field(default_factory=list)
    under_way: list[Copy] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class State:
    now: float
    era: int
    tickets: Iterator[int]
    serials: Iterator[int] = field(default_factory=lambda: count(1))

    models: dict[str, Model] = field(default_factory=dict)
    tombstones: OrderedDict[str, Tombstone] = field(default_factory=OrderedDict)
    experiments: Experiments = field(default_factory=Experiments)
    jobs: Jobs = field(default_factory=Jobs)
    tokens: dict[str, TokenRecord] = field(default_factory=dict)
    tokens_by_digest: dict[bytes, TokenRecord] = field(default_factory=dict)

    fleet: Fleet = field(default_factory=Fleet)
    known_replicas: dict[ReplicaId, ReplicaRecord] = field(default_factory=dict)
    absences: dict[ReplicaId, Absence] = field(default_factory=dict)
    recovery: Recovery | None = None
    routing: Routing = field(default_factory=Routing)

    # What needs attention. Dictionaries serve as sets that keep their order, so that a run can be replayed.
    stale: Agenda = field(default_factory=Agenda)
    edited: dict[Model, None] = field(default_factory=dict)  # To be stored in this batch, reconciled or not.
    unwatched: dict[str, None] = field(default_factory=dict)  # Models that cannot scale in for lack of reports.
    orphaned: dict[Version, None] = field(default_factory=dict)  # Their content exists nowhere any more.
    leaving: dict[Replica, None] = field(default_factory=dict)  # Their agents await the end of a drain.
    clearing: dict[Replica, None] = field(default_factory=dict)  # Room that was promised may be free now.
    waits_reworded: bool = False
    waiting: Waiting = field(default_factory=Waiting)
    moves: Moves = field(default_factory=Moves)
    timers: Timers[State] = field(default_factory=Timers)

    history: deque[Note] = field(default_factory=lambda: deque(maxlen=limits.EVENTS))
    outcome: Outcome = field(default_factory=Outcome)
    user: str = ""  # Whose request is being handled.

    def revisit(self, version: Version) -> None:
        """Has the version's model reconciled before this batch ends, or in a large one soon after."""
        self.stale.press(version.definition.name)

    def announce(self, version: Version) -> None:
        """Tells subscribers that the status of the version's model may read differently."""
        if model := self.models.get(version.name):
            self.outcome.models[model.name] = model.number

    def is_held(self, version: Version) -> bool:
        """Whether its copies may be on replicas that have not yet had the time to reconnect."""
        return self.recovery is not None and (version.serial < self.recovery.first_serial or bool(version.adopted_on))

    def note(self, kind: Kind | None, name: str, reason: str, message: str, *, warning: bool = False) -> None:
        note = Note(self.now, kind, name, reason, message[:NOTE_LENGTH], warning, self.user)
        self.history.append(note)
        self.outcome.notes.append(note)
