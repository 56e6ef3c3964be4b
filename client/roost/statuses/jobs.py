"""How a job is doing."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Self

from roost.kinds import Kind
from roost.statuses.base import Status
from roost_proto import control_pb2
from roost_proto import jobs_pb2 as pb


class JobState(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    rank: int
    group: str
    replica: str  # Such as `pool/0`.
    state: str  # Reserved, Starting, Running, Stopping or Ended.
    reason: str
    exit_code: int | None

    @classmethod
    def of(cls, message: pb.WorkerStatus) -> Self:
        exit_code = message.exit_code if message.HasField("exit_code") else None
        replica = f"{message.server}/{message.replica}"
        return cls(message.rank, message.group, replica, message.state, message.reason, exit_code)


@dataclass(frozen=True, slots=True)
class JobStatus(Status):
    kind = Kind.JOB
    state: JobState
    run: int  # Rises each time the job starts afresh.
    attempt: int
    failures: int  # Those that count against the backoff limit.
    active: int
    wanted: int
    workers: tuple[WorkerStatus, ...]  # Of the latest attempt.
    start_time: datetime
    completion_time: datetime | None
    deleted: bool
    gone: bool  # It was deleted or has expired, and this is how it last stood.

    @property
    def has_finished(self) -> bool:
        return self.state in (JobState.SUCCEEDED, JobState.FAILED)

    @property
    def has_ended(self) -> bool:
        return self.gone

    @classmethod
    def of(cls, message: pb.JobStatus) -> Self:
        definition = control_pb2.Object(job=message.job)
        definition.job.name = message.name
        gone = not message.HasField("job")
        fate = "it has been removed" if gone else "it is being removed" if message.deleted else ""
        return cls(
            name=message.name,
            state=JobState(pb.JobStatus.State.Name(message.state)),
            reason="; ".join(filter(None, [message.reason, fate])),
            definition=definition,
            run=message.run,
            attempt=message.attempt,
            failures=message.failures,
            active=message.active,
            wanted=message.wanted,
            workers=tuple(map(WorkerStatus.of, message.workers)),
            start_time=message.start_time.ToDatetime(UTC),
            completion_time=message.completion_time.ToDatetime(UTC) if message.HasField("completion_time") else None,
            deleted=message.deleted,
            gone=gone,
        )

    def _details(self) -> dict[str, Any]:
        return {
            "active": self.active,
            "wanted": self.wanted,
            "run": self.run,
            "attempt": self.attempt,
            "failures": self.failures,
            "startTime": self.start_time.isoformat(),
            "completionTime": self.completion_time and self.completion_time.isoformat(),
            "deleted": self.deleted,
            "workers": [
                {
                    "rank": worker.rank,
                    "group": worker.group,
                    "replica": worker.replica,
                    "state": worker.state,
                    "reason": worker.reason,
                    "exitCode": worker.exit_code,
                }
                for worker in self.workers
            ],
        }
