"""Dry runs. A request is played out on a second core in the same position, with agents that answer at once."""

from typing import NamedTuple

from roost_scheduler.core import displacement
from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.events import (
    Apply,
    Condition,
    Hello,
    Holding,
    Leaving,
    Report,
    Reported,
    WorkerCondition,
    WorkerHolding,
    WorkerReport,
)
from roost_scheduler.core.jobs import status as job_status
from roost_scheduler.core.jobs import storage
from roost_scheduler.core.machine import Core
from roost_scheduler.core.models import status as model_status
from roost_scheduler.core.models.objects import LOADED, LOADING, ModelState
from roost_scheduler.core.models.rollout import record_of
from roost_scheduler.core.outcome import Applied, Note, Order, Outcome, Start
from roost_scheduler.core.records import CordonRecord, ExperimentRecord, Record, ReplicaRecord, ServerRecord, Stage
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State

# Long enough for woken copies to lose their shelter, and for a few rounds of moves.
HORIZON_SECONDS = 4


class Forecast(NamedTuple):
    kind: Kind
    name: str
    fits: bool
    replicas: list[str]
    reason: str


class Rehearsal(NamedTuple):
    results: list[Applied]
    forecasts: list[Forecast]
    evictions: list[Note]


class Position(NamedTuple):
    """Where a core stood. It shares nothing that changes, so the rehearsal can take its time."""

    now: float
    era: int
    records: list[Record]
    greetings: list[Hello | Leaving]
    first_ticket: int
    used_at: dict[str, float]


def position_of(state: State) -> Position:
    models = [model for model in state.models.values() if not model.deleted]
    records: list[Record] = [model.stored or record_of(state, model) for model in models]
    records += state.tombstones.values()
    records += map(storage.record_of, state.jobs.by_name.values())
    records += (ExperimentRecord(each.definition) for each in state.experiments.by_name.values())
    for server in state.fleet.servers.values():
        records += [ServerRecord(server.declaration)] if server.declaration else []
        records += (CordonRecord(server.name, *cordon) for cordon in server.cordons.items())
    records += (ReplicaRecord(each.id, state.era, True) for each in state.fleet.replicas.values())
    greetings: list[Hello | Leaving] = []
    for replica in state.fleet.replicas.values():
        greetings += [_hello(replica), Leaving(replica.id, replica.session)] if replica.leaving else [_hello(replica)]
    newest_worker = max((worker for on_replica in state.jobs.workers.values() for worker in on_replica), default=0)
    used_at = {model.name: model.newest.used_at for model in models}
    return Position(state.now, state.era, records, greetings, newest_worker + 1, used_at)


def rehearse(position: Position, request: Apply) -> Rehearsal:
    double = _double_in(position)
    try:
        _play_out(double, until=position.now)
        results = double.handle(request, position.now)
        notes = _play_out(double, until=position.now + HORIZON_SECONDS)
        forecasts = [_forecast(double.state, each) for each in results if each.kind in (Kind.MODEL, Kind.JOB)]
    finally:
        _dismantle(double.state)
    return Rehearsal(results, forecasts, [note for note in notes if note.reason in displacement.REASONS])


def _double_in(position: Position) -> Core:
    double = Core(position.records, position.now, era=position.era, first_ticket=position.first_ticket)
    for greeting in position.greetings:
        double.handle(greeting, position.now)
    double.state.moves.newcomers.clear()
    for name, model in double.state.models.items():
        for version in model.versions:
            version.used_at = position.used_at[name]
    return double


def _dismantle(state: State) -> None:
    """Breaks its cycles. The garbage collector would leave it for hours, or if called would stop everything."""
    for replica in state.fleet.replicas.values():
        for copy in replica.copies.values():
            copy.version.copies, copy.version.loaded, copy.successor = [], (), None
        for occupants in (replica.copies, replica.outgoing, replica.promised, replica.seats):
            occupants.clear()
    for server in state.fleet.servers.values():
        server.replicas, server.by_room = {}, []
    for absence in state.absences.values():
        absence.versions.clear()
    for job in state.jobs.by_name.values():
        for worker in job.workers:
            worker.job = worker.seat = None


def _hello(replica: Replica) -> Hello:
    holdings = tuple(
        Holding(copy.version.definition, copy.version.number, gpus=copy.booking.devices)
        for copy in replica.copies.values()
        if copy.phase in (LOADED, LOADING)
    )
    workers = tuple(
        WorkerHolding(
            WorkerReport(worker_id, WorkerCondition.RUNNING, master_port=1), seat.worker.group, seat.worker.gpus
        )
        for worker_id, seat in replica.seats.items()
        if seat.worker.stage is not Stage.RESERVED
    )
    return Hello(replica.id, replica.session, replica.profile, holdings, workers)


def _play_out(core: Core, until: float) -> list[Note]:
    notes: list[Note] = []
    now = core.state.now
    while True:
        outcome = core.settle(now)
        notes += outcome.notes
        if not _obey(core, outcome):
            if outcome.deadline is None or outcome.deadline > until:
                return notes
            now = max(now, outcome.deadline)


def _obey(core: Core, outcome: Outcome) -> bool:
    if not (outcome.orders or outcome.worker_orders):
        return False
    for replica in list(core.state.fleet.replicas.values()):
        reports = tuple(_answer(core.state, order) for order in outcome.orders.get(replica.session, ()))
        workers = tuple(
            WorkerReport(
                order.worker,
                WorkerCondition.RUNNING if isinstance(order, Start) else WorkerCondition.EXITED,
                master_port=1,
            )
            for order in outcome.worker_orders.get(replica.session, ())
        )
        core.handle(Reported(replica.id, replica.session, reports, workers), core.state.now)
    return True


def _answer(state: State, order: Order) -> Report:
    """A version that has been failing is taken to go on failing."""
    key = (order.definition.name, order.version)
    model = state.models.get(order.definition.name)
    if order.load and model and any(each.setbacks and each.key == key for each in model.versions):
        return Report(*key, order.ticket, Condition.FAILED, "its last load failed")
    return Report(*key, order.ticket, Condition.LOADED if order.load else Condition.UNLOADED)


def _forecast(state: State, applied: Applied) -> Forecast:
    if applied.kind is Kind.JOB:
        if (job := state.jobs.by_name.get(applied.name)) is None:
            return Forecast(Kind.JOB, applied.name, True, [], "")
        where = [str(worker.replica) for worker in job.gang]
        return Forecast(Kind.JOB, job.name, bool(where) or not job.is_active, where, job_status.reason_for(state, job))
    model = state.models[applied.name]
    status = model_status.status_of(state, model, model.newest)
    where = sorted(str(copy.replica.id) for copy in model.newest.loaded)
    return Forecast(Kind.MODEL, model.name, status.state is not ModelState.SCHEDULE_FAILED, where, status.reason)
