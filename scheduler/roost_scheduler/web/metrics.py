"""The scheduler's Prometheus metrics. No label holds the name of a model, a job or a replica."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from roost_scheduler.core.definitions import Admission, Kind
from roost_scheduler.core.jobs.objects import JobState
from roost_scheduler.core.models.objects import ModelState
from roost_scheduler.core.state import State
from roost_scheduler.web.capacity import capacity_of, missing_replicas
from roost_scheduler.web.census import Census
from roost_scheduler.web.monitor import Monitor

CONTENT_TYPE = prometheus_client.CONTENT_TYPE_PLAIN_0_0_4
NAMED_SERVERS = 100
OTHER_SERVERS = "_other"  # No server can have this name.

_CAPACITY = {
    "memory": ("memory_bytes", "Memory that the connected replicas offer."),
    "memory_booked": ("memory_booked_bytes", "Memory booked by copies and workers."),
    "cpus": ("cpus", "CPUs offered to jobs."),
    "cpus_booked": ("cpus_booked", "CPUs booked by workers."),
    "gpus": ("gpus", "GPUs of the connected replicas."),
    "gpu_memory": ("gpu_memory_bytes", "Memory of those GPUs."),
    "gpu_memory_booked": ("gpu_memory_booked_bytes", "GPU memory booked by copies and workers."),
    "copies": ("copies", "Copies that are loaded."),
    "workers": ("workers", "Workers that have room booked."),
}

_PROCESS = prometheus_client.ProcessCollector(namespace="roost", registry=None)


class _Families(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


def of_standby() -> bytes:
    return prometheus_client.generate_latest(_Families([_leader(0)]))


def of_leader(monitor: Monitor, census: Census) -> bytes:
    families = [_leader(1), *_objects(census), *_servers(census.state), *_activity(monitor), *_PROCESS.collect()]
    return prometheus_client.generate_latest(_Families(families))


def _leader(value: int) -> Metric:
    return GaugeMetricFamily("roost_leader", "Whether this scheduler leads, rather than stands by.", value)


def _objects(census: Census) -> Iterator[Metric]:
    state = census.state
    models = {(each,): census.models.states[each] for each in ModelState if each is not ModelState.TERMINATED}
    yield _gauge("models", "Models, by the state of their newest version.", ["state"], models)
    yield _gauge("jobs", "Jobs, by state.", ["state"], {(each,): census.jobs.states[each] for each in JobState})
    yield _gauge("experiments", "Experiments.", [], {(): len(state.experiments.by_name)})
    registers = {Kind.MODEL: census.models.waiting, Kind.JOB: census.jobs.waiting}
    waits = {(kind, cause): since for kind, causes in registers.items() for cause, since in causes.items()}
    labels = ["kind", "reason"]
    yield _gauge("waiting", "Models and jobs that wait.", labels, {key: len(since) for key, since in waits.items()})
    longest = {key: state.now - next(iter(since.values()), state.now) for key, since in waits.items()}
    yield _gauge("longest_wait_seconds", "How long the first of those has had this reason.", labels, longest)
    stuck = Counter(gateway.stuck for gateway in state.routing.gateways.values())
    gateways = {("current",): stuck[False], ("stuck",): stuck[True]}
    yield _gauge("gateways", "Gateways, by whether they take up new routes.", ["state"], gateways)


def _servers(state: State) -> Iterator[Metric]:
    groups = defaultdict(list)
    for place, (name, server) in enumerate(sorted(state.fleet.servers.items())):
        groups[name if place < NAMED_SERVERS else OTHER_SERVERS].append(server)
    replicas = {name: [each for server in group for each in server.replicas.values()] for name, group in groups.items()}
    admissions = {
        (name, admission): sum(each.admission is admission for each in group)
        for name, group in replicas.items()
        for admission in Admission
    }
    yield _gauge("server_replicas", "Connected replicas, by admission.", ["server", "admission"], admissions)
    missing = {(name,): sum(map(missing_replicas, group)) for name, group in groups.items()}
    yield _gauge("server_missing_replicas", "Replicas that are declared and not connected.", ["server"], missing)
    capacities = {name: capacity_of(group) for name, group in replicas.items()}
    for field, (metric, meaning) in _CAPACITY.items():
        values = {(name,): getattr(capacity, field) for name, capacity in capacities.items()}
        yield _gauge(f"server_{metric}", meaning, ["server"], values)


def _activity(monitor: Monitor) -> Iterator[Metric]:
    events = CounterMetricFamily("roost_events", "Events, as `roost events` lists them.", labels=["kind", "reason"])
    # A series that first appears at 1 shows no increase, so those that alerts read start at 0.
    for key, number in ({(Kind.MODEL, "LoadFailed"): 0, (Kind.JOB, JobState.FAILED): 0} | monitor.events).items():
        events.add_metric(key, number)
    yield events
    yield CounterMetricFamily("roost_requests", "Requests that the gateways saw answered.", monitor.answered)
    yield CounterMetricFamily("roost_failed_requests", "Those that failed at a server.", monitor.failed)
    meaning = "Times that the state was read from the store: at a start, a takeover or a failed commit."
    yield CounterMetricFamily("roost_state_rebuilds", meaning, monitor.rebuilds)
    watches = monitor.stopwatches
    yield watches.placements.metric(
        "roost_placement_seconds", "From an apply, a wake or a scale-out to a load's order."
    )
    yield watches.loads.metric("roost_load_seconds", "From the order to load a copy to the report that it is loaded.")
    yield monitor.commits.metric("roost_commit_seconds", "How long a batch took to commit to the store.")


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"roost_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
