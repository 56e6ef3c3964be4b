"""Reconciles one job: what its workers should be doing, and when it next needs looking at."""

from roost_scheduler.core.definitions import Cleanup, Kind
from roost_scheduler.core.jobs import attempts, elastic, queue, storage, workers
from roost_scheduler.core.jobs.objects import ENDED, RESERVED, Job, JobState
from roost_scheduler.core.jobs.status import reason_for, state_of
from roost_scheduler.core.state import State

ROOM_CHECK_SECONDS = 5


def settle(state: State) -> None:
    """A job that is placed can start in the same batch, and one that ends can make room for the next."""
    jobs = state.jobs
    while jobs.stale or (jobs.queue.stale and jobs.queue.lines):
        if jobs.stale:
            batch, jobs.stale = jobs.stale, {}
            for job in batch:
                if jobs.by_name.get(job.name) is job:
                    _reconcile(state, job)
        else:
            queue.serve(state)


def _reconcile(state: State, job: Job) -> None:
    deadlines: list[float] = []
    if job.gang and (job.is_active or job.run.halting):
        attempts.judge(state, job)
    if job.is_active:
        _advance(state, job, deadlines)
    if not job.is_active:
        queue.leave(state, job)
        _note_state(state, job)  # Before a TTL of zero takes it away.
        _wind_down(state, job, deadlines)
    state.outcome.jobs[job.name] = job
    if job.deleted and not job.workers:
        state.timers.cancel(job)
        del state.jobs.by_name[job.name]
        state.outcome.writes[Kind.JOB, job.name] = None
        return
    if deadlines:
        state.timers.set(job, min(deadlines), _revisit)
    else:
        state.timers.cancel(job)
    storage.store(state, job)
    _note_state(state, job)


def _advance(state: State, job: Job, deadlines: list[float]) -> None:
    run, definition = job.run, job.definition
    if not run.attempt:  # Any workers that it has are an earlier run's.
        workers.purge_ended(state, job)
    if (seconds := definition.deadline_seconds) is not None:
        if state.now >= run.started_at + seconds:
            attempts.finish(state, job, JobState.FAILED, f"it was still active at its deadline of {seconds} s")
        else:
            deadlines.append(run.started_at + seconds)
    if not job.is_active:
        return
    if job.gang and not run.halting:
        if definition.elastic:
            elastic.scale(state, job, definition.elastic)
        attempts.launch(state, job)
    if any(worker.stage is RESERVED for worker in job.gang):
        deadlines.append(state.now + ROOM_CHECK_SECONDS)
    if state.now < run.restart_at:
        deadlines.append(run.restart_at)
    _queue_up(state, job)


def _queue_up(state: State, job: Job) -> None:
    run = job.run
    if _is_ready_for_workers(state, job):
        queue.join(state, job)
    elif (run.halting or not job.gang) and run.attempt and not any(worker.lapses_at for worker in job.workers):
        queue.keep_turn(state, job)
    else:
        queue.leave(state, job)


def _is_ready_for_workers(state: State, job: Job) -> bool:
    """A job never runs twice at once, so new workers wait until every dismissed one has surely gone."""
    return (
        not job.run.halting
        and state.now >= job.run.restart_at
        and all(worker.stage is ENDED for worker in job.former)
        and all(worker.stage is not RESERVED for worker in job.gang)
        and bool(queue.missing_groups(job))
    )


def _wind_down(state: State, job: Job, deadlines: list[float]) -> None:
    run, definition = job.run, job.definition
    if run.result and not job.deleted:
        _stop_stragglers(state, job, deadlines)
        if (ttl := definition.ttl_seconds) is not None and state.now < run.finished_at + ttl:
            deadlines.append(run.finished_at + ttl)
        elif ttl is not None and not any(worker.seat for worker in job.gang):
            job.deleted = True
            state.note(Kind.JOB, job.name, "Expired", f"{ttl} s after it ended")
    if job.gang and not run.halting and (job.deleted or not run.result or definition.cleanup is Cleanup.PURGE):
        workers.dismiss(state, job)
    if job.deleted or (run.result and definition.cleanup is Cleanup.PURGE):
        workers.purge_ended(state, job)


def _stop_stragglers(state: State, job: Job, deadlines: list[float]) -> None:
    """When the leader succeeds, the others may still be writing their part of the result."""
    patient = job.run.result is JobState.SUCCEEDED and job.definition.cleanup is Cleanup.LET_FINISH
    for worker in job.gang:
        grace_ends = job.run.finished_at + worker.group.grace_seconds
        if patient and state.now < grace_ends and worker.stage not in (RESERVED, ENDED):
            deadlines.append(grace_ends)
        else:
            workers.stop(state, worker)


def _revisit(state: State, job: Job) -> None:
    state.jobs.stale[job] = None


def _note_state(state: State, job: Job) -> None:
    if (now := state_of(job)) is not job.noted and not job.deleted:
        job.noted = now
        if now not in (JobState.PENDING, JobState.RESTARTING):
            message = reason_for(state, job) or f"attempt {job.run.attempt}"
            state.note(Kind.JOB, job.name, now, message, warning=now is JobState.FAILED)
