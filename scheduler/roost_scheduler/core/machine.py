"""The core's one entrance: events and the time go in, an outcome comes out."""

from collections.abc import Iterable
from itertools import count

from roost_scheduler.core import commands, events, recovery, routes
from roost_scheduler.core.models import canary, catalog, copies, rollout
from roost_scheduler.core.outcome import Applied, Outcome
from roost_scheduler.core.records import FIRST_ERA, Record
from roost_scheduler.core.servers import pools, replicas
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import experiments, gateways

# The most timers and models that one batch deals with, so that a huge change does not keep callers waiting.
BATCH_WORK = 500


class Core:
    """Feed it any number of events with `handle`, then call `settle` and carry out what that returns."""

    def __init__(self, records: Iterable[Record], now: float, *, era: int = FIRST_ERA, first_ticket: int = 1) -> None:
        """`first_ticket` must be above every ticket that an earlier core gave out."""
        self.state = State(now, era, tickets=count(first_ticket))
        recovery.restore(self.state, records)

    def handle(self, event: events.Event, now: float) -> list[Applied]:
        """Raises Rejected, and changes nothing, if the event cannot be accepted."""
        state = self.state
        state.now = now
        applied: list[Applied] = []
        match event:
            case events.Reported() | events.Leaving() | events.Disconnected():
                _from_agent(state, event)
            case events.Hello():
                replicas.join(state, event)
            case events.Apply() | events.Delete() | events.Scale() | events.Rollback() | events.Admit():
                applied = _from_user(state, event)
            case events.Stalled():
                recovery.await_agents(state, set(state.fleet.replicas))
            case _:
                _from_gateway(state, event)
        return applied

    def settle(self, now: float, work: int = BATCH_WORK) -> Outcome:
        """Acts on what the events changed and on what is due. If work is left over, the deadline is now."""
        state = self.state
        state.now = now
        while work and (state.timers.fire_next(state, now) or _reconcile_next(state)):
            work -= 1
        rollout.store_unreconciled(state)
        experiments.route_stale(state)
        gateways.publish(state)
        replicas.finish_drains(state)
        outcome, state.outcome = state.outcome, Outcome()
        outcome.deadline = state.timers.next_deadline if work else now
        return outcome


def _reconcile_next(state: State) -> bool:
    if state.stale:
        name, _ = state.stale.popitem(last=False)
    elif waiter := state.waiting.next_called():
        name = waiter.name
    else:
        return False
    if model := state.models.get(name):
        rollout.reconcile(state, model)
    return True


def _from_user(
    state: State, event: events.Apply | events.Delete | events.Scale | events.Rollback | events.Admit
) -> list[Applied]:
    match event:
        case events.Apply():
            return commands.apply(state, event)
        case events.Scale():
            return [catalog.scale(state, event.model, event.replicas)]
        case events.Rollback():
            return [catalog.roll_back(state, event.model)]
        case events.Delete():
            commands.delete(state, event)
        case events.Admit():
            pools.admit(state, event)
    return []


def _from_agent(state: State, event: events.Reported | events.Leaving | events.Disconnected) -> None:
    if (replica := replicas.in_session(state, event.replica, event.session)) is None:
        return
    match event:
        case events.Reported():
            for report in event.reports:
                copies.on_report(state, replica, report)
        case events.Leaving():
            replicas.start_leaving(state, replica)
        case events.Disconnected():
            replicas.disconnect(state, replica)


def _from_gateway(state: State, event: routes.GatewayEvent) -> None:
    match event:
        case routes.GatewayConnected():
            gateways.connected(state, event.gateway)
        case routes.GatewayLeft():
            gateways.left(state, event.gateway)
        case routes.GatewayAcked():
            gateways.acked(state, event)
        case routes.RequestsEnded():
            gateways.requests_ended(state, event)
        case routes.TrafficSeen():
            canary.on_traffic(state, event.traffic)
