"""The first page: what waits, what is where, and a page of each list. Its size does not grow with the cluster's."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from roost_scheduler.core.definitions import Kind, ReplicaId
from roost_scheduler.core.jobs import status as job_status
from roost_scheduler.core.models import status as model_status
from roost_scheduler.core.state import State
from roost_scheduler.web import bars
from roost_scheduler.web.capacity import capacity_of, missing_replicas
from roost_scheduler.web.census import Census, Register
from roost_scheduler.web.history import Traffic

ROWS = 25
REPLICAS = 12
WAITERS_SHOWN = 3
EVENTS = 12
REASON_LENGTH = 400

Json = dict[str, Any]
Item = TypeVar("Item")
Page = Annotated[int, Meta(ge=0)]


class Query(Struct):
    search: str = ""  # A part of a name.
    state: str = ""
    cause: str = ""
    on: str = ""  # SERVER/N.
    models: Page = 0
    jobs: Page = 0
    replicas: Page = 0


def overview(census: Census, traffic: Traffic, query: Query) -> Json:
    state = census.state
    query.search = query.search.strip().lower()
    held = _held_by(state, query.on) if query.on else {}
    models = _select(census.models, query, held.get(Kind.MODEL))
    jobs = _select(census.jobs, query, held.get(Kind.JOB))
    missing = ((name, number) for name, each in state.fleet.servers.items() if (number := missing_replicas(each)))
    return {
        "modelStates": _present(census.models.states),
        "jobStates": _present(census.jobs.states),
        "capacity": capacity_of(state.fleet.replicas.values()),
        "gateways": len(state.routing.gateways),
        "traffic": traffic.loads(state.now),
        "waiting": [*_waits(census, Kind.MODEL, query.search), *_waits(census, Kind.JOB, query.search)],
        "missing": dict(islice(missing, REPLICAS)),
        "replicas": _page(
            _select_replicas(state, query, models, jobs),
            query.replicas,
            REPLICAS,
            lambda each: bars.replica(state.fleet.replicas[each], query.search),
        ),
        "models": _page(models, query.models, ROWS, lambda name: _model_row(census, name)),
        "jobs": _page(jobs, query.jobs, ROWS, lambda name: _job_row(state, name)),
        "events": list(islice(reversed(state.history), EVENTS)),
    }


def _present(counts: dict[str, int]) -> dict[str, int]:
    return {state: number for state, number in counts.items() if number}


def _select_replicas(state: State, query: Query, models: Sequence[str], jobs: Sequence[str]) -> list[ReplicaId]:
    """A search finds replicas by their own names, and by what they hold."""
    if query.on:
        return [each for each in state.fleet.replicas if str(each) == query.on]
    if not query.search:
        return sorted(state.fleet.replicas)
    versions = (version for name in models for version in state.models[name].versions)
    holders = {copy.replica.id for version in versions for copy in version.copies}
    holders.update(worker.replica for name in jobs for worker in state.jobs.by_name[name].workers if worker.seat)
    return sorted(each for each in state.fleet.replicas if each in holders or query.search in str(each))


def _held_by(state: State, name: str) -> dict[Kind, set[str]]:
    replicas = [replica for key, replica in state.fleet.replicas.items() if str(key) == name]
    return {
        Kind.MODEL: {model for replica in replicas for model, _ in replica.copies},
        Kind.JOB: {seat.worker.job.name for each in replicas for seat in each.seats.values() if seat.worker.job},
    }


def _select(register: Register[Any], query: Query, among: set[str] | None) -> Sequence[str]:
    names: Sequence[str] = register.names if among is None else sorted(among & register.entries.keys())
    if query.search:
        names = [name for name in names if query.search in name]
    if query.state:
        names = [name for name in names if register.entries[name].state == query.state]
    if query.cause:
        names = [name for name in names if register.entries[name].cause == query.cause]
    return names


def _page(items: Sequence[Item], page: int, size: int, show: Callable[[Item], Json]) -> Json:
    """A page that has ceased to exist reads as the last."""
    page = min(page, max(0, len(items) - 1) // size)
    rows = [show(item) for item in items[page * size : (page + 1) * size]]
    return {"total": len(items), "page": page, "size": size, "rows": rows}


def _waits(census: Census, kind: Kind, search: str) -> Iterable[Json]:
    """Some of each cause, so that one odd wait is not buried under ten thousand alike."""
    for cause, since in (census.models if kind is Kind.MODEL else census.jobs).waiting.items():
        if names := [name for name in since if search in name] if search else since.keys():
            rows = [
                (_model_row(census, name) if kind is Kind.MODEL else _job_row(census.state, name))
                | {"since": since[name]}
                for name in islice(names, WAITERS_SHOWN)
            ]
            yield {"kind": kind, "cause": cause, "total": len(names), "rows": rows}


def _model_row(census: Census, name: str) -> Json:
    entry = census.models.entries[name]
    model, newest = entry.life, entry.life.newest
    status = model_status.status_of(census.state, model, newest)
    return {
        "name": name,
        "state": status.state,
        "reason": status.reason[:REASON_LENGTH],
        "version": newest.number,
        "ready": status.available,
        "wanted": newest.wanted,
        "server": status.server,
        "memory": newest.demand.memory,
        "requests": entry.traffic.loads(census.state.now, 1)[0].requests if entry.traffic else 0,
    }


def _job_row(state: State, name: str) -> Json:
    job = state.jobs.by_name[name]
    return {
        "name": name,
        "state": job_status.state_of(job),
        "reason": job_status.reason_for(state, job)[:REASON_LENGTH],
        "ready": job_status.active_workers(job),
        "wanted": job.run.count,
        "attempt": job.run.attempt,
    }
