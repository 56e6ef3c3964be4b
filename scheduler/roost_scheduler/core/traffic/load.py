"""What the gateways' reports say about load, and how far they can be trusted."""

from collections import Counter
from collections.abc import Iterable

from roost_scheduler.core.models.objects import WANTED, Version
from roost_scheduler.core.routes import Traffic
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic.objects import Gateway

# Gateways report every second.
FRESH_SECONDS = 3
# A model with this many requests in flight is kept apart from others like it.
BUSY_QUEUE = 0.25


def record(state: State, gateway: Gateway, report: Iterable[Traffic]) -> None:
    if not _is_fresh(state, gateway):
        gateway.reporting_since = state.now
    gateway.reported_at = state.now
    gateway.queues = {}
    for traffic in report:
        gateway.queues[traffic.model] = gateway.queues.get(traffic.model, 0) + traffic.queue


def forget(state: State, model: str) -> None:
    for gateway in state.routing.gateways.values():
        gateway.queues.pop(model, None)


def queue_of(state: State, model: str) -> float:
    return sum(each.queues.get(model, 0) for each in state.routing.gateways.values() if _is_fresh(state, each))


def watched_since(state: State) -> float | None:
    """Since when every request has been seen. None if some may be going unseen."""
    gateways = state.routing.gateways.values()
    if not gateways or not all(_is_fresh(state, gateway) for gateway in gateways):
        return None
    return max(gateway.reporting_since for gateway in gateways)


def heat(state: State) -> Counter[Replica]:
    """How many thousandths of a request in flight each replica has from busy models, or will once its loads end."""
    if state.routing.heat is not None:
        return state.routing.heat
    levels = state.routing.heat = Counter()
    for name in dict.fromkeys(name for gateway in state.routing.gateways.values() for name in gateway.queues):
        if (queue := queue_of(state, name)) >= BUSY_QUEUE and (model := state.models.get(name)):
            copies = [copy for copy in model.newest.copies if copy.phase in WANTED]
            for copy in copies:
                levels[copy.replica] += round(1000 * queue / len(copies))
    return levels


def add_heat(state: State, version: Version, replica: Replica) -> None:
    if state.routing.heat is not None:
        state.routing.heat[replica] += round(1000 * queue_of(state, version.name) / version.wanted)


def _is_fresh(state: State, gateway: Gateway) -> bool:
    return gateway.reported_at is not None and state.now - gateway.reported_at <= FRESH_SECONDS
