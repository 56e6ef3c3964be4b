"""Scales an elastic job by the queue levels that its workers report."""

from roost_scheduler.core.definitions import Elastic, Kind
from roost_scheduler.core.jobs import workers
from roost_scheduler.core.jobs.objects import ENDED, Job
from roost_scheduler.core.planner import DEFAULT_TARGET, Planner, Policy
from roost_scheduler.core.state import State

FRESH_SECONDS = 10


def scale(state: State, job: Job, elastic: Elastic) -> None:
    """It acts only when a worker has something to say, so silence never scales a job in."""
    run = job.run
    if any(worker.stage is ENDED for worker in job.gang):  # The work is running out: the job is winding down.
        run.count = len(job.gang)
        return
    if not run.has_new_levels:
        return
    run.has_new_levels = False
    fresh = [
        each for each in job.gang if each.reported_at is not None and state.now - each.reported_at <= FRESH_SECONDS
    ]
    run.planner = run.planner or Planner(state.now)
    if len(fresh) < len(job.gang) or state.now - run.observed_at > FRESH_SECONDS:
        run.watched_since = state.now
    run.observed_at = state.now

    policy = Policy(elastic.min_workers, elastic.max_workers, elastic.target_queue or DEFAULT_TARGET)
    if decision := run.planner.observe(state.now, sum(worker.queue for worker in fresh), run.count, policy):
        state.note(Kind.JOB, job.name, "ScaledOut", decision.why)
    elif decision := run.planner.review(state.now, run.watched_since, run.count, policy):
        state.note(Kind.JOB, job.name, "ScaledIn", decision.why)
    else:
        return
    run.count = decision.to
    while len(job.gang) > run.count:
        workers.dismiss_last(state, job)
