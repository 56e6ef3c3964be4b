"""The core's one entrance: events and the time go in, an outcome comes out."""

from collections.abc import Iterable
from itertools import count

from roost_scheduler.core import commands, events, recovery, routes, tokens
from roost_scheduler.core.jobs import catalog as jobs
from roost_scheduler.core.jobs import runs, workers
from roost_scheduler.core.jobs.objects import Seat
from roost_scheduler.core.models import catalog, content, copies, moves, reports, rollout, scaling
from roost_scheduler.core.models.objects import Copy
from roost_scheduler.core.outcome import Applied, Outcome
from roost_scheduler.core.placement import ledger
from roost_scheduler.core.records import FIRST_ERA, Record
from roost_scheduler.core.servers import pools, replicas
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import experiments, gateways

# The most timers and models that one batch deals with, so that a huge change does not keep callers waiting.
BATCH_WORK = 300


class Core:
    """Feed it any number of events with `handle`, then call `settle` and carry out what that returns."""

    def __init__(self, records: Iterable[Record], now: float, *, era: int = FIRST_ERA, first_ticket: int = 1) -> None:
        """`first_ticket` must be above every ticket that an earlier core gave out."""
        self.state = State(now, era, tickets=count(first_ticket))
        recovery.restore(self.state, records)

    @property
    def has_backlog(self) -> bool:
        """Whether more has been applied than the next batch can place."""
        return len(self.state.stale.backlog) > BATCH_WORK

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
            case events.Wake():
                scaling.wake(state, event.model)
            case events.Stalled():
                recovery.await_agents(state, set(state.fleet.replicas))
            case _ if isinstance(event, events.UserEvent):
                state.user = event.by
                try:
                    applied = _from_user(state, event)
                finally:
                    state.user = ""
            case _:
                _from_gateway(state, event)
        return applied

    def settle(self, now: float, work: int = BATCH_WORK) -> Outcome:
        """Acts on what the events changed and on what is due. If work is left over, the deadline is now."""
        state = self.state
        state.now = now
        while work and _take_next_pressing(state):
            work -= 1
        state.outcome.hurried.update(state.outcome.orders)
        # Those that were waiting get room that has come free before a rollout does, but cannot bring it to a halt.
        left_for_rollout = work // 2
        while work > left_for_rollout and (_take_next_pressing(state) or _take_next_called(state)):
            work -= 1
        while work and (_take_next_pressing(state) or _take_next_applied(state) or _take_next_called(state)):
            work -= 1
        runs.settle(state)
        moves.plan_round(state)
        rollout.store_unreconciled(state)
        experiments.route_stale(state)
        gateways.publish(state)
        replicas.finish_drains(state)
        if state.waits_reworded:
            pools.reword_waits(state)
        outcome, state.outcome = state.outcome, Outcome()
        is_done = work and not (state.stale or state.clearing or state.waiting.has_calls)
        outcome.deadline = state.timers.next_deadline if is_done else now
        return outcome


def _take_next_pressing(state: State) -> bool:
    if state.timers.fire_next(state, state.now):
        return True
    if state.clearing:
        _fill_clearing(state, state.clearing.popitem()[0])
    elif state.stale.pressing:
        _reconcile(state, state.stale.pressing.popitem(last=False)[0])
    else:
        return False
    return True


def _take_next_called(state: State) -> bool:
    if waiter := state.waiting.next_called():
        _reconcile(state, waiter.name)
    return waiter is not None


def _take_next_applied(state: State) -> bool:
    if not state.stale.backlog:
        return False
    _reconcile(state, state.stale.backlog.popitem(last=False)[0])
    return True


def _fill_clearing(state: State, replica: Replica) -> None:
    """Starts what was waiting for room that has now been cleared."""
    for occupant in list(replica.promised):
        if isinstance(occupant, Seat) and occupant.worker.job:
            state.jobs.stale[occupant.worker.job] = None
        elif isinstance(occupant, Copy) and ledger.is_clear(occupant):
            copies.load(state, occupant)
            state.announce(occupant.version)


def _reconcile(state: State, name: str) -> None:
    if model := state.models.get(name):
        rollout.reconcile(state, model)


def _from_user(state: State, event: events.UserEvent) -> list[Applied]:
    match event:
        case events.Apply():
            return commands.apply(state, event)
        case events.Scale():
            return [catalog.scale(state, event.model, event.replicas)]
        case events.Rollback():
            return [catalog.roll_back(state, event.model)]
        case events.Refresh():
            return [content.refresh(state, finding) for finding in event.findings]
        case events.Suspend():
            return [jobs.suspend(state, event.job, event.suspended)]
        case events.Delete():
            commands.delete(state, event)
        case events.Admit():
            pools.admit(state, event)
        case events.CreateToken():
            tokens.create(state, event)
        case events.RevokeToken():
            tokens.revoke(state, event.name)
    return []


def _from_agent(state: State, event: events.SessionEvent) -> None:
    if (replica := replicas.in_session(state, event.replica, event.session)) is None:
        return
    match event:
        case events.Reported():
            for report in event.reports:
                reports.on_report(state, replica, report)
            content.replace_orphans(state)
            for worker_report in event.workers:
                workers.on_report(state, replica, worker_report)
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
            gateways.traffic_seen(state, event)
