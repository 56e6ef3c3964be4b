"""Starts a gang's workers in order, and decides what their endings mean for the run."""

from roost_common.words import count
from roost_scheduler.core.definitions import Kind, RestartPolicy
from roost_scheduler.core.jobs import workers
from roost_scheduler.core.jobs.objects import ENDED, RESERVED, Job, JobState, Worker
from roost_scheduler.core.placement import ledger
from roost_scheduler.core.records import Ending
from roost_scheduler.core.state import State
from roost_scheduler.core.timers import backoff

RESTART_CAP = 60
REPLICAS_AVOIDED = 8
FIRST_SIGNAL_CODE = 128


def launch(state: State, job: Job) -> None:
    """Nothing starts until all have their room. The first goes ahead alone, to choose the port where they meet."""
    seats = [worker.seat for worker in job.gang if worker.stage is RESERVED and worker.seat]
    if unclear := [seat for seat in seats if not ledger.is_clear(seat)]:
        if not all(map(ledger.will_be_clear, unclear)):
            _give_up_room(state, job)
        return
    for seat in seats:
        if job.run.master:
            workers.start(state, job, seat.worker, seat, job.run.master)
        elif seat.worker.rank == 0 and (workshop := seat.replica.profile.workshop):
            workers.start(state, job, seat.worker, seat, (workshop.host, 0))


def judge(state: State, job: Job) -> None:
    run, gang = job.run, job.gang
    if not run.halting:
        if all(_succeeded(worker) for worker in (gang[:1] if gang[0].group.leader else gang)):
            finish(state, job, JobState.SUCCEEDED, "")
            return
        run.halting = any(worker.stage is ENDED and not _succeeded(worker) for worker in gang)
    if run.halting:
        for worker in gang:
            workers.stop(state, worker)
        # A dead machine shows first as its peers' failures, so blame waits until every worker is accounted for.
        if all(worker.stage is ENDED for worker in gang):
            _conclude(state, job)


def finish(state: State, job: Job, result: JobState, verdict: str) -> None:
    run = job.run
    run.result, run.verdict, run.finished_at = result, verdict, state.now
    run.planner, run.halting = None, False


def culprit(job: Job) -> Worker | None:
    """Whose ending best explains why the attempt is over."""
    blamed = [worker for worker in job.gang if worker.ending not in (None, Ending.STOPPED) and not _succeeded(worker)]
    order = [Ending.UNSTARTABLE, Ending.LOST, Ending.EXITED]
    # A worker killed by a signal takes its peers down with plain errors, rather than the other way round.
    return min(blamed, key=lambda each: (order.index(each.ending or Ending.EXITED), -each.exit_code), default=None)


def describe(worker: Worker) -> str:
    if worker.ending is Ending.EXITED:
        return f"worker {worker.rank} on {worker.replica} exited with code {worker.exit_code}"
    verb = "could not start" if worker.ending is Ending.UNSTARTABLE else "was lost"
    return f"worker {worker.rank} {verb}: {worker.error or 'its agent gave no reason'}"


def _conclude(state: State, job: Job) -> None:
    run, worker = job.run, culprit(job)
    cause = describe(worker) if worker else "its workers were stopped"
    if worker and worker.ending is not Ending.LOST and (worker.exit_code or worker.ending is Ending.UNSTARTABLE):
        run.failures += 1
        if not _may_restart(worker):
            finish(state, job, JobState.FAILED, cause)
            return
        if run.failures > job.definition.backoff_limit:
            limit = f"{count(run.failures, 'failure')}, past the backoff limit of {job.definition.backoff_limit}"
            finish(state, job, JobState.FAILED, f"{cause}; that makes {limit}")
            return
    workers.dismiss(state, job)
    if worker and worker.ending is Ending.LOST:
        run.lost_on = (worker.replica, *run.lost_on[:REPLICAS_AVOIDED])
    run.restarts += 1
    run.interruption, run.restart_at = cause, state.now + backoff(run.restarts, RESTART_CAP)
    state.note(Kind.JOB, job.name, "AttemptEnded", f"attempt {run.attempt}: {cause}", warning=True)


def _give_up_room(state: State, job: Job) -> None:
    """The room that was promised is not coming, so the workers go back to the queue."""
    elastic = job.definition.elastic
    if elastic and len(job.gang) > elastic.min_workers:
        workers.dismiss_last(state, job)
    else:
        if job.gang[0].stage is RESERVED:  # An attempt that never started does not count.
            job.run.attempt -= 1
        workers.dismiss(state, job)


def _succeeded(worker: Worker) -> bool:
    exited_well = worker.ending is Ending.EXITED and not worker.exit_code
    return exited_well and worker.group.restart_policy is not RestartPolicy.ALWAYS


def _may_restart(worker: Worker) -> bool:
    policy = worker.group.restart_policy
    if worker.ending is Ending.UNSTARTABLE or policy is RestartPolicy.NEVER:
        return False
    return policy is not RestartPolicy.EXIT_CODE or worker.exit_code >= FIRST_SIGNAL_CODE
