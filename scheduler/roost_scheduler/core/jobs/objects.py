"""A job has runs, one at a time. A run makes attempts, and each attempt is a gang of workers."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from roost_scheduler.core.definitions import JobDefinition, ReplicaId, WorkerGroup
from roost_scheduler.core.placement.resources import Demand
from roost_scheduler.core.planner import Planner
from roost_scheduler.core.records import Ending, JobRecord, Stage
from roost_scheduler.core.servers.objects import Occupant

RESERVED, STARTING, RUNNING, STOPPING, ENDED = Stage


class JobState(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


@dataclass(slots=True, eq=False)
class Worker:
    id: int
    job: Job | None = field(repr=False)  # None for one that an agent holds and nobody wants.
    rank: int
    group: WorkerGroup
    replica: ReplicaId
    machine: str
    lease: float
    gpus: tuple[int, ...] = ()
    stage: Stage = RESERVED
    ending: Ending | None = None
    exit_code: int = 0
    error: str = ""
    lapses_at: float | None = None  # While its agent is away: when it has surely stopped.
    seat: Seat | None = None  # Until it ends, while its agent is connected.
    queue: float = 0
    reported_at: float | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class Seat(Occupant):
    worker: Worker = field(repr=False)

    @property
    def is_going(self) -> bool:
        return self.worker.stage is STOPPING

    @property
    def is_displaceable(self) -> bool:
        job, rank = self.worker.job, self.worker.rank
        return job is not None and not (self.is_going or job.run.result) and job.gang[rank : rank + 1] == [self.worker]

    @property
    def is_spare(self) -> bool:
        elastic = self.worker.job.definition.elastic if self.worker.job else None
        return elastic is not None and self.worker.rank >= elastic.min_workers

    @property
    def fellows(self) -> list[Occupant]:
        """A gang goes whole. An elastic one shrinks from its last rank, down to its minimum."""
        gang = self.worker.job.gang if self.worker.job else [self.worker]
        going = gang[self.worker.rank :] if self.is_spare else gang
        return [worker.seat for worker in going if worker.seat and not worker.seat.is_going]


@dataclass(slots=True, eq=False)
class Run:
    """All that is learned about one run. The next run gets a new one."""

    number: int
    serial: int  # Its place in the queue.
    started_at: float  # The deadline counts from here.
    count: int
    attempt: int = 0
    failures: int = 0
    restarts: int = 0  # For the backoff: attempts that have ended by themselves.
    restart_at: float = 0
    lost_on: tuple[ReplicaId, ...] = ()  # Other replicas are tried first.
    interruption: str = ""  # Why the last attempt ended.
    halting: bool = False  # A worker has failed, and the others are being stopped.
    master: tuple[str, int] | None = None
    result: JobState | None = None
    verdict: str = ""
    finished_at: float = 0
    planner: Planner | None = None
    has_new_levels: bool = False
    observed_at: float = 0
    watched_since: float = 0  # Since when every worker has been reporting its queue.


@dataclass(slots=True, eq=False)
class Job:
    definition: JobDefinition
    run: Run
    gang: list[Worker] = field(default_factory=list)  # Of the latest attempt, by rank.
    former: list[Worker] = field(default_factory=list)  # Dismissed: still stopping, or kept for their logs.
    deleted: bool = False
    noted: JobState | None = None
    stored: JobRecord | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def workers(self) -> list[Worker]:
        return [*self.former, *self.gang]

    @property
    def latest_workers(self) -> list[Worker]:
        return self.gang or (self.former if self.run.attempt else [])

    @property
    def is_active(self) -> bool:
        return not (self.deleted or self.definition.suspend or self.run.result)


# A job's power, and what each worker that it lacks asks for.
Shape = tuple[int, tuple[Demand, ...]]


@dataclass(slots=True, eq=False)
class JobQueue:
    """Jobs that wait for room. Of those with one shape only the first can be next, so only that one is tried."""

    lines: dict[Shape, list[Job]] = field(default_factory=dict)
    shapes: dict[Job, Shape] = field(default_factory=dict)
    returning: dict[Job, Shape] = field(default_factory=dict)  # Between two attempts. They keep their turn.
    holders: list[Job] = field(default_factory=list)  # Room that comes free is being saved up for them.
    stale: bool = False


@dataclass(slots=True, eq=False)
class Jobs:
    by_name: dict[str, Job] = field(default_factory=dict)
    workers: dict[ReplicaId, dict[int, Worker]] = field(default_factory=dict)
    queue: JobQueue = field(default_factory=JobQueue)
    stale: dict[Job, None] = field(default_factory=dict)
