"""Follows how far each gateway has got, and releases what waited for all of them."""

from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.models import canary, copies, scaling
from roost_scheduler.core.models.objects import Copy, Version
from roost_scheduler.core.records import GatewayRecord
from roost_scheduler.core.routes import GatewayAcked, RequestsEnded, TrafficSeen
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import load
from roost_scheduler.core.traffic.objects import Experiment, Gateway, Publication, Routing

# How long a gateway that is behind, or has hung up, holds up a change. It may well be serving from its old table.
PATIENCE = 10


def connected(state: State, name: str) -> None:
    routing = state.routing
    if name not in routing.gateways:
        routing.gateways[name] = Gateway(name, routing.applied)
        state.outcome.writes["gateway", name] = GatewayRecord(name)
    state.timers.cancel(routing.gateways[name])


def left(state: State, name: str) -> None:
    if gateway := state.routing.gateways.get(name):
        state.timers.set(gateway, state.now + PATIENCE, _forget)


def acked(state: State, event: GatewayAcked) -> None:
    if gateway := state.routing.gateways.get(event.gateway):
        gateway.acked = max(gateway.acked, event.revision)
        if gateway.acked >= state.routing.applied:
            gateway.stuck = False


def requests_ended(state: State, event: RequestsEnded) -> None:
    for endpoint in event.endpoints:
        if copy := state.routing.finishing.get(endpoint):
            copies.unload(state, copy)


def traffic_seen(state: State, event: TrafficSeen) -> None:
    if gateway := state.routing.gateways.get(event.gateway):
        load.record(state, gateway, event.traffic)
        canary.on_traffic(state, event.traffic)
        scaling.on_traffic(state, list(gateway.queues))


def publish(state: State) -> None:
    """Ends a batch: its route changes become one revision."""
    routing = state.routing
    routing.heat = None
    if state.outcome.routes or routing.unpublished:
        routing.revision += 1
        state.outcome.revision = routing.revision
    if routing.unpublished:
        routing.published.append(Publication(routing.revision, state.now, routing.unpublished))
        routing.unpublished = []

    reached = (gateway.acked for gateway in routing.gateways.values() if not gateway.stuck)
    routing.applied = max(routing.applied, min(reached, default=routing.revision))
    while routing.published and routing.published[0].revision <= routing.applied:
        for waiter in routing.published.popleft().waiters:
            _release(state, waiter)
    if routing.published:
        state.timers.set(routing, routing.published[0].time + PATIENCE, _stop_waiting)
    else:
        state.timers.cancel(routing)


def _release(state: State, waiter: Version | Copy | Experiment) -> None:
    match waiter:
        case Version():
            state.announce(waiter)
        case Copy():
            copies.let_requests_end(state, waiter)
        case Experiment():
            state.outcome.experiments[waiter.definition.name] = None


def _stop_waiting(state: State, routing: Routing) -> None:
    for gateway in routing.gateways.values():
        if not gateway.stuck and gateway.acked < routing.published[0].revision:
            gateway.stuck = True
            message = f"gateway {gateway.name} has not taken up new routes for {PATIENCE} s; changes go on without it"
            state.note(Kind.SERVER, "", "GatewayStuck", message, warning=True)


def _forget(state: State, gateway: Gateway) -> None:
    del state.routing.gateways[gateway.name]
    state.outcome.writes["gateway", gateway.name] = None
    if not state.routing.gateways:
        for copy in list(state.routing.finishing.values()):
            copies.unload(state, copy)
