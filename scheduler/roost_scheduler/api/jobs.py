"""Job messages, to and from the core."""

from functools import partial

from roost_common import limits
from roost_proto import control_pb2
from roost_proto import jobs_pb2 as pb
from roost_scheduler.api import validation
from roost_scheduler.api.statuses import fill_fits, set_time
from roost_scheduler.core.definitions import Cleanup, Elastic, JobDefinition, Kind, RestartPolicy, WorkerGroup
from roost_scheduler.core.jobs import attempts, status
from roost_scheduler.core.jobs.objects import Job, Worker
from roost_scheduler.core.outcome import Invalid, Unknown
from roost_scheduler.core.placement.resources import worker_demand
from roost_scheduler.core.placement.verdicts import objection_to_worker
from roost_scheduler.core.records import Ending
from roost_scheduler.core.state import State

DEFAULT_BACKOFF_LIMIT = 6
DEFAULT_GRACE_SECONDS = 30
DEFAULT_MILLICPUS = 100
DEFAULT_MEMORY = 64 * 2**20


def to_definition(job: pb.Job) -> JobDefinition:
    name = validation.name("name", job.name)
    validation.small_enough("the job", job)
    validation.labels("meta.labels", job.meta.labels)
    if not job.groups:
        raise Invalid("groups: a job needs at least one")
    for index, group in enumerate(job.groups):
        _check_group(f"groups[{index}]", group, is_first=index == 0)
    validation.at_most("the number of workers", sum(group.count for group in job.groups), limits.WORKERS)
    suspend = job.suspend if job.HasField("suspend") else None
    job.ClearField("suspend")
    return JobDefinition(
        name=name,
        groups=tuple(map(to_group, job.groups)),
        backoff_limit=job.backoff_limit if job.HasField("backoff_limit") else DEFAULT_BACKOFF_LIMIT,
        elastic=_to_elastic(job) if job.HasField("elastic") else None,
        deadline_seconds=job.deadline_seconds if job.HasField("deadline_seconds") else None,
        ttl_seconds=job.ttl_seconds if job.HasField("ttl_seconds") else None,
        suspend=suspend,
        priority=job.priority,
        cleanup=validation.member("cleanup", Cleanup, job.cleanup),
        content=job.SerializeToString(deterministic=True),
        namespace=job.meta.namespace,
    )


def to_group(group: pb.WorkerGroup) -> WorkerGroup:
    """It also fills in the message's defaults, so that agents need not know them."""
    filled = pb.WorkerGroup(
        millicpus=DEFAULT_MILLICPUS, memory_bytes=DEFAULT_MEMORY, grace_seconds=DEFAULT_GRACE_SECONDS
    )
    filled.MergeFrom(group)
    return WorkerGroup(
        name=filled.name,
        count=filled.count,
        memory=validation.memory("memory_bytes", filled.memory_bytes),
        millicpus=filled.millicpus,
        grace_seconds=filled.grace_seconds,
        content=filled.SerializeToString(deterministic=True),
        leader=filled.leader,
        restart_policy=validation.member("restart_policy", RestartPolicy, filled.restart_policy),
        gpus=filled.gpus,
        image=filled.image,
        selector=validation.labels("selector", filled.selector),
        server=filled.server,
    )


def _check_group(field: str, group: pb.WorkerGroup, *, is_first: bool) -> None:
    if not group.count:
        raise Invalid(f"{field}.count must be at least 1")
    if group.leader and not (is_first and group.count == 1):
        raise Invalid(f"{field}.leader: a job has at most one leader, which is the one worker of its first group")
    if not group.command or not group.command[0]:
        raise Invalid(f"{field}.command is required")
    if any("\0" in text for text in (*group.command, *group.env, *group.env.values(), group.working_dir)):
        raise Invalid(f"{field}: no argument, variable or folder can hold a NUL character")
    if any(not name or "=" in name for name in group.env):
        raise Invalid(f"{field}.env: a variable's name cannot be empty or hold '='")
    validation.at_most(f"{field}.gpus", group.gpus, limits.GPUS)
    validation.at_most(f"{field}.millicpus", group.millicpus, limits.MILLICPUS)
    validation.words(f"{field}.image", [group.image] if group.image else [], 1)
    if group.server:
        validation.name(f"{field}.server", group.server)


def _to_elastic(job: pb.Job) -> Elastic:
    elastic, group = job.elastic, job.groups[0]
    if len(job.groups) > 1 or group.leader:
        raise Invalid("elastic: only a job of one group, with no leader, can be")
    validation.at_most("elastic.max_workers", elastic.max_workers, limits.WORKERS)
    if not 1 <= elastic.min_workers <= group.count <= elastic.max_workers:
        raise Invalid(
            f"elastic: min_workers ({elastic.min_workers}), the group's count ({group.count}) and "
            f"max_workers ({elastic.max_workers}) must be in that order, and at least 1"
        )
    return Elastic(
        elastic.min_workers, elastic.max_workers, validation.rate("elastic.target_queue", elastic.target_queue)
    )


def visible(state: State) -> dict[str, Job]:
    return {name: job for name, job in sorted(state.jobs.by_name.items()) if status.is_visible(job)}


def require(state: State, name: str) -> Job:
    job = state.jobs.by_name.get(name)
    if job is None or not status.is_visible(job):
        raise Unknown(Kind.JOB, name)
    return job


def job_status(state: State, job: Job) -> pb.JobStatus:
    run = job.run
    message = pb.JobStatus(
        name=job.name,
        deleted=job.deleted,
        state=pb.JobStatus.State.Value(status.state_of(job)),
        reason=status.reason_for(state, job),
        run=run.number,
        attempt=run.attempt,
        failures=run.failures,
        active=status.active_workers(job),
        wanted=run.count,
        workers=map(_worker_status, job.latest_workers),
    )
    set_time(message.start_time, run.started_at)
    if run.result:
        set_time(message.completion_time, run.finished_at)
    if status.is_visible(job):
        message.job.MergeFromString(job.definition.content)
        if job.definition.suspend is not None:
            message.job.suspend = job.definition.suspend
    return message


def explanation(state: State, name: str) -> control_pb2.Explanation:
    job = require(state, name)
    message = control_pb2.Explanation(job=job_status(state, job))
    if job.is_active:
        if job.run.restart_at > state.now:
            set_time(message.next_retry, job.run.restart_at)
        held = {worker.seat.replica for worker in job.gang if worker.seat}
        demands = [worker_demand(group) for group in job.definition.groups]
        fill_fits(message, state, 1, partial(objection_to_worker, demands, held), held.__contains__)
    return message


def _worker_status(worker: Worker) -> pb.WorkerStatus:
    reason = "out of touch" if worker.lapses_at else ""
    if worker.ending:
        reason = "stopped" if worker.ending is Ending.STOPPED else attempts.describe(worker)
    return pb.WorkerStatus(
        rank=worker.rank,
        group=worker.group.name,
        server=worker.replica.server,
        replica=worker.replica.ordinal,
        state=worker.stage,
        reason=reason,
        exit_code=worker.exit_code if worker.ending is Ending.EXITED else None,
    )
