"""The life of one worker: from its booking until its agent has forgotten it."""

from collections.abc import Iterable

from roost_scheduler.core.definitions import Workshop
from roost_scheduler.core.events import WorkerCondition, WorkerHolding, WorkerReport
from roost_scheduler.core.jobs.objects import ENDED, RESERVED, RUNNING, STARTING, STOPPING, Job, Seat, Worker
from roost_scheduler.core.outcome import Purge, Start, Stop
from roost_scheduler.core.placement import ledger
from roost_scheduler.core.placement.resources import booking_on, worker_demand
from roost_scheduler.core.records import Ending
from roost_scheduler.core.servers.objects import Replica, standing_of
from roost_scheduler.core.state import State

# An agent may go on believing in a dead stream until its keepalive fails, and a killed process takes a moment to go.
LEASE_MARGIN = 10

_ENDINGS = {
    WorkerCondition.EXITED: Ending.EXITED,
    WorkerCondition.UNSTARTABLE: Ending.UNSTARTABLE,
    WorkerCondition.LOST: Ending.LOST,
}


def enrol(state: State, worker: Worker) -> None:
    state.jobs.workers.setdefault(worker.replica, {})[worker.id] = worker


def seat(state: State, worker: Worker, replica: Replica) -> None:
    worker.seat = replica.seats[worker.id] = Seat(replica=replica, worker=worker)
    rebook(state, worker)
    if worker.stage is RESERVED:
        replica.promised[worker.seat] = None


def rebook(state: State, worker: Worker) -> None:
    if worker.seat:
        booking = booking_on(worker.gpus, worker_demand(worker.group), worker.seat.replica.profile)
        ledger.book(state, worker.seat, booking, standing_of(worker.job.definition.priority if worker.job else 0))


def start(state: State, job: Job, worker: Worker, place: Seat, master: tuple[str, int]) -> None:
    worker.stage = STARTING
    del place.replica.promised[place]
    order = Start(worker.id, job.name, job.run.attempt, worker.rank, job.run.count, worker.group, worker.gpus, master)
    state.outcome.worker_orders[place.replica.session].append(order)


def stop(state: State, worker: Worker) -> None:
    if worker.stage is RESERVED:
        end(state, worker, Ending.STOPPED)
    elif worker.stage in (STARTING, RUNNING):
        worker.stage = STOPPING
        if worker.seat:
            state.outcome.worker_orders[worker.seat.replica.session].append(Stop(worker.id))


def dismiss(state: State, job: Job) -> None:
    """Ends the attempt, whatever its workers have to say. Only its logs are kept, in place of the last one's."""
    if job.gang:
        purge_ended(state, job)
        for worker in job.gang:
            stop(state, worker)
        job.former += job.gang
        job.gang = []
    job.run.halting, job.run.master = False, None
    state.jobs.stale[job] = None


def dismiss_last(state: State, job: Job) -> None:
    """Shrinks an elastic gang. Its last worker is the newest, so one that has not started yet goes first."""
    purge_ended(state, job)
    job.former.append(worker := job.gang.pop())
    stop(state, worker)
    state.jobs.stale[job] = None


def purge_ended(state: State, job: Job) -> None:
    for worker in [worker for worker in job.former if worker.stage is ENDED]:
        _forget(state, worker)
        if replica := state.fleet.replicas.get(worker.replica):
            state.outcome.worker_orders[replica.session].append(Purge(worker.id))
    job.former = [worker for worker in job.former if worker.stage is not ENDED]


def end(state: State, worker: Worker, ending: Ending, error: str = "") -> None:
    """No process of it is left."""
    worker.stage, worker.ending, worker.error, worker.lapses_at = ENDED, ending, error, None
    state.timers.cancel(worker)
    if place := worker.seat:
        ledger.release(state, place)
        del place.replica.seats[worker.id]
        worker.seat = None
    if worker.job:
        state.jobs.stale[worker.job] = None
    else:
        _forget(state, worker)


def on_report(state: State, replica: Replica, report: WorkerReport) -> None:
    if (place := replica.seats.get(report.worker)) is None or place.worker.stage is RESERVED:
        return
    worker = place.worker
    # A quick worker's first report may already be its last.
    if worker.job and worker.job.gang[:1] == [worker] and replica.profile.workshop:
        worker.job.run.master = worker.job.run.master or (replica.profile.workshop.host, report.master_port)
    if ending := _ENDINGS.get(report.condition):
        worker.exit_code = report.exit_code
        # How a worker exits once it has been told to says nothing about the job.
        told_to = worker.stage is STOPPING and ending is not Ending.LOST
        end(state, worker, Ending.STOPPED if told_to else ending, report.error)
    elif (job := worker.job) and worker.stage is not STOPPING:
        worker.stage = RUNNING
        if report.queue is not None:
            worker.queue, worker.reported_at, job.run.has_new_levels = report.queue, state.now, True
        state.jobs.stale[job] = None


def take_stock(state: State, replica: Replica, holdings: Iterable[WorkerHolding]) -> None:
    """An agent's hello settles the fate of every worker that was placed on its machine."""
    machine = replica.profile.workshop.machine if replica.profile.workshop else None
    expected = dict(state.jobs.workers.get(replica.id, {}))
    for holding in holdings:
        worker = expected.pop(holding.report.worker, None)
        if worker and worker.stage is not ENDED:
            _resume(state, worker, replica, holding.report)
        elif worker is None or holding.report.condition is WorkerCondition.RUNNING:
            _purge_stray(state, replica, holding)
    for worker in expected.values():
        if worker.stage is not ENDED and worker.machine == machine:
            end(state, worker, Ending.LOST, f"{replica.id} came back without it")


def lose_touch(state: State, worker: Worker) -> None:
    """Its agent is away. It may run on until its lease lapses, so nothing may take its place before that."""
    worker.seat = None
    if worker.job is None or worker.stage is RESERVED:
        end(state, worker, Ending.LOST, f"{worker.replica} left")
        return
    worker.lapses_at = worker.lapses_at or state.now + worker.lease + worker.group.grace_seconds + LEASE_MARGIN
    state.timers.set(worker, worker.lapses_at, _lapse)
    state.jobs.stale[worker.job] = None


def _resume(state: State, worker: Worker, replica: Replica, report: WorkerReport) -> None:
    state.timers.cancel(worker)
    worker.lapses_at = None
    if workshop := replica.profile.workshop:
        worker.lease = max(worker.lease, workshop.lease_seconds)
    seat(state, worker, replica)
    if worker.stage is STOPPING:
        state.outcome.worker_orders[replica.session].append(Stop(worker.id))
    if worker.job:
        state.jobs.stale[worker.job] = None
    on_report(state, replica, report)


def _purge_stray(state: State, replica: Replica, holding: WorkerHolding) -> None:
    """Its room stays booked until the agent says that it has gone."""
    if holding.report.condition is WorkerCondition.RUNNING:
        workshop = replica.profile.workshop or Workshop()
        stray = Worker(holding.report.worker, None, 0, holding.group, replica.id, workshop.machine, 0, holding.gpus)
        stray.stage = STOPPING
        enrol(state, stray)
        seat(state, stray, replica)
    state.outcome.worker_orders[replica.session].append(Purge(holding.report.worker))


def _lapse(state: State, worker: Worker) -> None:
    end(state, worker, Ending.LOST, f"{worker.replica} was out of touch until its lease lapsed")


def _forget(state: State, worker: Worker) -> None:
    on_replica = state.jobs.workers.get(worker.replica, {})
    if on_replica.get(worker.id) is worker:
        del on_replica[worker.id]
        if not on_replica:
            del state.jobs.workers[worker.replica]
