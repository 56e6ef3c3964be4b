"""An agent's Prometheus metrics, read off what passes over its link. They are counts, and name no model."""

import time

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from roost_agent.link import Correspondent
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_proto import link_pb2

_PREFIX = "roost_agent"
_LOAD_BUCKETS = (0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_HELD = (link_pb2.LOADING, link_pb2.LOADED, link_pb2.UNLOADING)

_CopyId = tuple[str, int]


def metered(holdings: Correspondent, address: HostPort) -> Correspondent:
    """Gives what the link should talk to in place of `holdings`. A thread serves the metrics from now on."""
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(namespace=_PREFIX, registry=registry)
    meter = _Meter(holdings, registry)
    try:
        prometheus_client.start_http_server(address.port, address.host, registry)
    except OSError as error:
        raise RoostError(f"cannot listen on {address}: {(error.strerror or 'it failed').lower()}") from None
    return meter


class _Meter:
    def __init__(self, holdings: Correspondent, registry: CollectorRegistry) -> None:
        self._holdings = holdings
        self._states: dict[_CopyId, int] = {}
        self._began: dict[_CopyId, float] = {}
        self._connected = Gauge(f"{_PREFIX}_connected", "Whether the agent has a scheduler.", registry=registry)
        copies = Gauge(f"{_PREFIX}_copies", "Copies, as the scheduler was last told.", ["state"], registry=registry)
        self._copies: dict[int, Gauge] = {state: copies.labels(_word(state)) for state in _HELD}
        self._outcomes = Counter(f"{_PREFIX}_outcomes", "How loads and unloads ended.", ["outcome"], registry=registry)
        self._loads = Histogram(
            f"{_PREFIX}_load_seconds", "A load that worked, with its fetch.", buckets=_LOAD_BUCKETS, registry=registry
        )

    def fill_hello(self, hello: link_pb2.Hello) -> None:
        self._holdings.fill_hello(hello)
        held = {(each.assignment.model.meta.name, each.assignment.version): each.state for each in hello.holdings}
        for copy in self._states.keys() | held.keys():
            self._enter(copy, held.get(copy, link_pb2.UNLOADED))

    def obey(self, orders: link_pb2.Orders) -> None:
        for removal in orders.removals:
            self._enter((removal.name, removal.version), link_pb2.UNLOADING)
        for assignment in orders.assignments:
            copy = assignment.model.meta.name, assignment.version
            self._enter(copy, link_pb2.LOADING)
            self._began[copy] = time.monotonic()
        self._holdings.obey(orders)

    def take_messages(self) -> list[link_pb2.AgentMessage]:
        messages = self._holdings.take_messages()
        for report in (report for message in messages for report in message.reports.reports):
            if report.state != link_pb2.LOADING:
                self._end((report.name, report.version), report.state)
        return messages

    def set_connected(self, connected: bool) -> None:
        self._connected.set(connected)
        self._holdings.set_connected(connected)

    def _end(self, copy: _CopyId, outcome: link_pb2.CopyState.ValueType) -> None:
        self._outcomes.labels(_word(outcome)).inc()
        if outcome == link_pb2.LOADED and copy in self._began:
            self._loads.observe(time.monotonic() - self._began[copy])
        self._enter(copy, link_pb2.UNLOADING if outcome == link_pb2.UNLOAD_FAILED else outcome)

    def _enter(self, copy: _CopyId, state: int) -> None:
        if (before := self._states.pop(copy, None)) is not None:
            self._copies[before].dec()
        if state in _HELD:
            self._states[copy] = state
            self._copies[state].inc()
        if state != link_pb2.LOADING:
            self._began.pop(copy, None)


def _word(state: link_pb2.CopyState.ValueType) -> str:
    return link_pb2.CopyState.Name(state).lower()
