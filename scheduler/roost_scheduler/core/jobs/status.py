"""A job's status is derived here from its run and its workers. It is never assigned."""

from math import ceil

from roost_common.words import count
from roost_scheduler.core.jobs import attempts, gangs
from roost_scheduler.core.jobs.objects import ENDED, RESERVED, RUNNING, STARTING, STOPPING, Job, JobState, Worker
from roost_scheduler.core.placement import verdicts
from roost_scheduler.core.placement.filters import refuse
from roost_scheduler.core.placement.resources import Demand, whole
from roost_scheduler.core.state import State


def state_of(job: Job) -> JobState:
    run = job.run
    if run.result:
        return run.result
    if job.deleted and job.noted:
        return job.noted
    if job.definition.suspend:
        return JobState.SUSPENDED
    first_workers = job.gang[: job.definition.elastic.min_workers if job.definition.elastic else None]
    if job.gang and not run.halting and not any(worker.stage in (RESERVED, STARTING) for worker in first_workers):
        return JobState.RUNNING
    return JobState.RESTARTING if run.halting or run.interruption else JobState.PENDING


def active_workers(job: Job) -> int:
    """Those that may have a process. One that is out of touch counts for as long as the job wants it."""
    return sum(
        worker.stage in (STARTING, RUNNING) or (worker.stage is STOPPING and worker.seat is not None)
        for worker in job.workers
    )


def is_visible(job: Job) -> bool:
    """A deleted job is remembered while a worker may be running out of touch, but nobody has to wait for that."""
    return not job.deleted or active_workers(job) > 0


def reason_for(state: State, job: Job) -> str:
    run = job.run
    reasons = [run.verdict]
    if run.halting and (worker := attempts.culprit(job)):
        reasons.append(attempts.describe(worker))
    elif state_of(job) is JobState.RESTARTING:
        reasons.append(run.interruption)
    if stopping := sum(worker.stage is STOPPING and worker.seat is not None for worker in job.workers):
        reasons.append(f"stopping {count(stopping, 'worker')}")
    if away := [worker for worker in job.workers if worker.lapses_at]:
        reasons.append(_out_of_touch(state, away))
    if job.is_active:
        reasons.append(_wait(state, job))
    return "; ".join(filter(None, reasons))


def _out_of_touch(state: State, away: list[Worker]) -> str:
    last = max(away, key=lambda worker: worker.lapses_at or 0)
    return (
        f"{last.replica} is out of touch with worker {last.rank}, which counts as running until the agent is back "
        f"or its lease lapses in {ceil((last.lapses_at or 0) - state.now)} s"
    )


def _wait(state: State, job: Job) -> str:
    if shape := state.jobs.queue.shapes.get(job):
        return _why_unplaced(state, job, shape[1])
    if state.now < job.run.restart_at:
        return f"attempt {job.run.attempt + 1} starts in {ceil(job.run.restart_at - state.now)} s"
    if any(worker.stage is STARTING for worker in job.gang):
        return "its workers are starting"
    if any(worker.stage is RESERVED for worker in job.gang):
        return "waiting for others to make way"
    if any(worker.stage is not ENDED for worker in job.former) and not job.gang:
        return "the next attempt starts when the last one's workers have gone"
    return ""


def _why_unplaced(state: State, job: Job, demands: tuple[Demand, ...]) -> str:
    rooms = gangs.rooms_for(state.fleet, demands)
    plan = gangs.plan(demands, rooms)
    if (unmet := plan.unmet) is None:
        if holder := next((each for each in state.jobs.queue.holders if each is not job), None):
            return f"room is being saved up for job {holder.name}, which is ahead of it"
        return "waiting its turn to be placed"
    never = gangs.plan(demands, {replica: whole(replica.profile) for replica in rooms}).unmet
    why = verdicts.why_unplaced(
        state.fleet, unmet.needs, 1, lambda replica: refuse(unmet, replica, plan.rooms.get(replica, replica.room))
    )
    if job.gang:
        return f"{len(job.gang)} of {job.run.count} workers run; {why}"
    summary = "it can never fit on the replicas that are connected" if never and rooms else "it does not fit yet"
    return f"{summary}, with room for {len(plan.spots)} of {count(len(demands), 'worker')}: {why}"
