"""What users do to jobs: submit, change, suspend, resume, run again, delete."""

from msgspec.structs import replace

from roost_scheduler.core.definitions import JobDefinition, Kind
from roost_scheduler.core.jobs import queue, workers
from roost_scheduler.core.jobs.objects import Job, Run
from roost_scheduler.core.outcome import Applied, Change, Conflict, Unknown
from roost_scheduler.core.state import State


def current(state: State, name: str) -> Job | None:
    job = state.jobs.by_name.get(name)
    return None if job is None or job.deleted else job


def check(state: State, definition: JobDefinition, position: int, *, rerun: bool) -> None:
    job = current(state, definition.name)
    if job and job.is_active and job.gang and _is_other_work(job.definition, definition) and not rerun:
        raise Conflict(
            f"job {job.name} is running with other workers: apply with --rerun to replace that run", position
        )


def apply(state: State, definition: JobDefinition, *, rerun: bool) -> Applied:
    job = current(state, definition.name)
    if job is None:
        job = _start_afresh(state, definition, number=1)
        return Applied(Kind.JOB, job.name, Change.CREATED, 1)
    if rerun or _is_other_work(job.definition, definition):
        _start_afresh(state, definition, job.run.number + 1)
        return Applied(Kind.JOB, job.name, Change.CHANGED, job.run.number)
    if definition.suspend is None:
        definition = replace(definition, suspend=job.definition.suspend)
    if _normal(definition) == _normal(job.definition):
        return Applied(Kind.JOB, job.name, Change.UNCHANGED, job.run.number)
    _amend(state, job, definition)
    return Applied(Kind.JOB, job.name, Change.CHANGED, job.run.number)


def suspend(state: State, name: str, suspended: bool) -> Applied:
    if (job := current(state, name)) is None:
        raise Unknown(Kind.JOB, name)
    return apply(state, replace(job.definition, suspend=suspended), rerun=False)


def delete(state: State, name: str) -> None:
    if job := current(state, name):
        job.deleted = True
        workers.dismiss(state, job)
        state.note(Kind.JOB, name, "Deleted", "its workers are being stopped")


def _start_afresh(state: State, definition: JobDefinition, number: int) -> Job:
    """All that carries over from an earlier run, or an earlier job of this name, is workers to wait for."""
    run = Run(number, next(state.serials), state.now, _starting_count(definition))
    if job := state.jobs.by_name.get(definition.name):
        queue.leave(state, job)
        workers.dismiss(state, job)
        job.definition, job.run, job.deleted, job.noted = definition, run, False, None
    else:
        job = state.jobs.by_name[definition.name] = Job(definition, run)
    state.jobs.stale[job] = None
    state.note(Kind.JOB, job.name, "Submitted", f"run {number}")
    return job


def _amend(state: State, job: Job, definition: JobDefinition) -> None:
    run, was_suspended = job.run, job.definition.suspend
    job.definition = definition
    if definition.suspend and not was_suspended and not run.result:
        state.note(Kind.JOB, job.name, "Suspending", "its workers are being stopped")
        if not run.halting:  # A failure that has already happened still counts.
            workers.dismiss(state, job)
    elif was_suspended and not definition.suspend and not run.result:
        run.started_at, run.interruption, run.restarts, run.restart_at = state.now, "", 0, 0
        run.count, run.planner = _starting_count(definition), None
        state.note(Kind.JOB, job.name, "Resumed", "its deadline, if it has one, starts again")
    for worker in job.gang:
        workers.rebook(state, worker)
    state.jobs.stale[job] = None


def _starting_count(definition: JobDefinition) -> int:
    return sum(group.count for group in definition.groups)


def _is_other_work(before: JobDefinition, after: JobDefinition) -> bool:
    return (before.groups, before.elastic) != (after.groups, after.elastic)


def _normal(definition: JobDefinition) -> JobDefinition:
    return replace(definition, suspend=bool(definition.suspend))
