"""Feeds the core in batches. It commits each batch once, and only then answers callers and tells anyone else.

A batch runs from start to finish without yielding to the event loop. So whatever reads the core's state from
a handler sees committed state, with no lock and no copy.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import structlog

from roost_common import transport
from roost_scheduler.core.definitions import Kind, ReplicaId
from roost_scheduler.core.events import Disconnected, Event, Hello, Stalled, UserEvent
from roost_scheduler.core.jobs.objects import Job
from roost_scheduler.core.machine import Core
from roost_scheduler.core.outcome import Applied, Note, Outcome, Rejected
from roost_scheduler.core.recovery import GRACE
from roost_scheduler.core.routes import GatewayAcked, GatewayEvent, Traffic, TrafficSeen
from roost_scheduler.core.state import State
from roost_scheduler.engine import callers
from roost_scheduler.engine.bulletins import Bulletins
from roost_scheduler.engine.errors import Unavailable
from roost_scheduler.engine.feeds import Feed
from roost_scheduler.engine.inbox import Inbox, Reply
from roost_scheduler.engine.pace import Pace
from roost_scheduler.engine.sessions import Session
from roost_scheduler.engine.switchboard import Switchboard
from roost_scheduler.engine.wakes import Wakes
from roost_scheduler.routing.gateways import Gateways
from roost_scheduler.store.database import StoreError
from roost_scheduler.store.store import Store

BATCH_SECONDS = 0.01
PULSE_SECONDS = 0.5
# Any longer without running, and an agent's ping may have gone unanswered.
STALL_SECONDS = transport.PING_TIMEOUT_SECONDS - PULSE_SECONDS

log = structlog.get_logger()


class Observer(Protocol):
    """It is told on the engine's own time, so it must be quick."""

    def saw_batch(self, outcome: Outcome, now: float, commit_seconds: float) -> None: ...

    def saw_traffic(self, report: Iterable[Traffic], now: float) -> None: ...


class Engine:
    """It does nothing until it is given a store to `lead`, and again once it has lost that store."""

    store: Store
    observer: Observer | None = None

    def __init__(self) -> None:
        self.models, self.jobs = Bulletins(), Feed[Job]()
        self.every_model_change = Feed[int]()
        self.servers, self.experiments = Feed[None](), Feed[None]()
        self._wakes = Wakes(self.submit, lambda: self.state)
        self.gateways = Gateways(self._hear_gateway, self._wakes.wake)
        self.term: asyncio.Future[StoreError | None] = asyncio.Future()  # Done unless it leads: why it lost the store.
        self.term.set_result(None)
        self._why_idle = "the scheduler is starting"
        self._loop = asyncio.get_running_loop()
        self._clock_offset = time.time() - time.monotonic()
        self._inbox, self._switchboard = Inbox(), Switchboard()
        self._pace = Pace(self._run_batch)
        self._alarm: asyncio.TimerHandle | None = None
        self._deadline: float | None = None

    def lead(self, store: Store) -> None:
        """The path of a first start, a restart and a takeover alike."""
        self.store, self._store_is_suspect, self._table_is_in_use = store, False, False
        # Until then the gateways may know more than a new or restored store does.
        self._trusted_from = time.monotonic() + GRACE if store.is_first_use else 0
        self._build_core()
        self._idle_time, self.term = _idle_time(), asyncio.Future()
        self._pulse()

    @property
    def leads(self) -> bool:
        if self.term.done():
            return False
        try:
            self.store.check_lease()
        except StoreError:
            return False
        return True

    @property
    def state(self) -> State:
        """To read, never to change."""
        if self.term.done():
            raise Unavailable(self._why_idle)
        return self._core.state

    def submit(self, event: Event) -> Reply:
        """The reply comes once the event's effects are on disk."""
        reply: Reply = self._loop.create_future()
        if self.term.done():
            reply.set_exception(Unavailable(self._why_idle))
        else:
            self._enqueue(callers.signed(event), reply)
        return reply

    def tell(self, event: Event) -> None:
        if not self.term.done():
            self._enqueue(event, None)

    def new_session(self) -> int:
        return next(self._switchboard.numbers)

    @asynccontextmanager
    async def session(self, hello: Hello) -> AsyncIterator[Session]:
        """The replica is connected for as long as this is held."""
        session = Session(hello.session, hello.replica)
        self._switchboard.sessions[session.number] = session
        try:
            await self.submit(hello)
            del hello  # It can be large.
            yield session
        finally:
            del self._switchboard.sessions[session.number]
            session.end(Unavailable("the stream has ended"))
            self.tell(Disconnected(session.replica, session.number))

    def session_of(self, replica_id: ReplicaId) -> Session | None:
        replica = self.state.fleet.replicas.get(replica_id)
        return self._switchboard.sessions.get(replica.session) if replica else None

    def stop(self) -> None:
        """Streams that end from now on are not recorded as leaving, so the next scheduler waits for them."""
        if not self.term.done():
            self._end_term(None)

    def _end_term(self, error: StoreError | None) -> None:
        self._why_idle = f"the scheduler has stepped down: {error}" if error else "the scheduler is stopping"
        self._hang_up(self._why_idle)
        self.gateways.close()
        self.term.set_result(error)

    def _hear_gateway(self, event: GatewayEvent) -> None:
        self._table_is_in_use |= isinstance(event, GatewayAcked)
        if self.observer and isinstance(event, TrafficSeen):
            self.observer.saw_traffic(event.traffic, self._now())
        self.tell(event)

    def _now(self) -> float:
        return time.monotonic() + self._clock_offset

    def _enqueue(self, event: Event, reply: Reply | None) -> None:
        self._inbox.put(event, reply)
        self._pace.ask_for_batch()

    def _run_batch(self) -> None:
        if self.term.done():
            return
        answers: list[tuple[Reply | None, list[Applied] | Rejected]] = []
        try:
            outcome, decided = self._decide(answers), self._now()
            if outcome.writes:
                self.store.commit(outcome.writes)
            self.store.check_lease()  # A batch with no writes can still have orders.
        except Exception as error:  # The core is now ahead of the store, or broken: either way it cannot go on.
            reason = str(error) if isinstance(error, StoreError) else "the scheduler met an internal error"
            if self.leads:
                log.error("starting over from the store", reason=reason, exc_info=not isinstance(error, StoreError))
            for reply, _ in answers:
                _answer(reply, Unavailable(reason))
            self._start_over(reason)
            return
        committed = self._now()
        for reply, answer in answers:
            _answer(reply, answer)
        self._carry_out(outcome, committed)
        self._plan_next(outcome.deadline, len(answers))
        if self.observer:
            self.observer.saw_batch(outcome, committed, committed - decided)

    def _decide(self, answers: list[tuple[Reply | None, list[Applied] | Rejected]]) -> Outcome:
        now = self._now()
        idle_before, self._idle_time = self._idle_time, _idle_time()
        if self._idle_time - idle_before > STALL_SECONDS:
            log.warning("the scheduler did not run for a while", seconds=round(self._idle_time - idle_before))
            self._core.handle(Stalled(), now)
        if self.store.is_first_use and (self._table_is_in_use or time.monotonic() > self._trusted_from):
            with suppress(StoreError):
                self.store.mark_used()
        while self._now() < now + BATCH_SECONDS and (letter := self._inbox.take(applies=not self._core.has_backlog)):
            event, reply = letter
            answers.append((reply, []))
            try:
                self._check_store(event)
                answers[-1] = (reply, self._core.handle(event, now))
            except Rejected as rejection:
                answers[-1] = (reply, rejection)
        return self._core.settle(now)

    def _check_store(self, event: Event) -> None:
        """After a failed commit, turns away what would only make the core start over again and cut everyone off."""
        if not self._store_is_suspect:
            return
        known = self.state.known_replicas.get(event.replica) if isinstance(event, Hello) else None
        if isinstance(event, UserEvent) or (isinstance(event, Hello) and not (known and known.connected)):
            try:
                self.store.probe()
            except StoreError as error:
                raise Unavailable(str(error)) from None
            self._store_is_suspect = False

    def _carry_out(self, outcome: Outcome, now: float) -> None:
        self._switchboard.deliver(outcome, now, backlog=self._core.has_backlog)
        if outcome.revision:
            self.gateways.publish(outcome.revision, outcome.routes)
        if outcome.unrouted:
            self.gateways.await_idle(outcome.unrouted)
        state = self.state
        self._wakes.models_changed(outcome.models)
        self.models.tell(state, outcome.models, self._switchboard.oldest_unsent or now)
        self.every_model_change.publish(outcome.models, len(state.models))
        self.jobs.publish(outcome.jobs, len(state.jobs.by_name))
        self.servers.publish(outcome.servers, len(state.fleet.servers))
        self.experiments.publish(outcome.experiments, len(state.experiments.by_name))
        _log(outcome.notes)

    def _plan_next(self, core_deadline: float | None, events: int) -> None:
        now = self._now()
        deadlines = (core_deadline, self.models.next_due, self._switchboard.oldest_unsent)
        deadline = self._deadline = min((each for each in deadlines if each is not None), default=None)
        has_more = bool(self._inbox) or (deadline is not None and deadline <= now)
        self._pace.batch_ended(events, has_more=has_more)
        if not has_more and deadline is not None and deadline < now + PULSE_SECONDS:
            self._pulse()

    def _pulse(self) -> None:
        """Wakes at the core's deadline, and at a steady beat, which is how a freeze gets noticed."""
        if self._alarm:
            self._alarm.cancel()
        delay = PULSE_SECONDS if self._deadline is None else min(PULSE_SECONDS, self._deadline - self._now())
        self._alarm = self._loop.call_later(delay, self._on_pulse)

    def _on_pulse(self) -> None:
        self._deadline = None
        self._pulse()
        self._pace.ask_for_batch()

    def _build_core(self) -> None:
        tickets_from = time.time_ns() // 1000  # Fewer than a million are given out in a second.
        self._core = Core(self.store.load(), self._now(), era=self.store.era, first_ticket=tickets_from)
        routing = self._core.state.routing
        self.gateways.reset(routing.revision, routing.table, self._trusted_from)
        self._pace.ask_for_batch()

    def _start_over(self, reason: str) -> None:
        """The same path as a restart: every stream ends, and the agents say hello again."""
        self._hang_up(reason)
        self._store_is_suspect = True
        try:
            self._build_core()
        except StoreError as error:
            self._end_term(error)

    def _hang_up(self, reason: str) -> None:
        while letter := self._inbox.take(applies=True):
            _answer(letter[1], Unavailable(reason))
        self._switchboard.hang_up(reason)
        for feed in (self.models, self.every_model_change, self.jobs, self.servers, self.experiments):
            feed.end_all(reason)


def _idle_time() -> float:
    """Grows while the process does not run. Hard work is no stall: gRPC's own threads go on answering pings."""
    return time.monotonic() - time.process_time()


def _answer(reply: Reply | None, answer: list[Applied] | Rejected) -> None:
    if reply is None or reply.cancelled():
        return
    if isinstance(answer, Rejected):
        reply.set_exception(answer)
    else:
        reply.set_result(answer)


def _log(notes: list[Note]) -> None:
    """The routine of thousands of models would drown the rest, so it is logged at the debug level."""
    least = log.get_effective_level()
    for note in notes:
        level = logging.WARNING if note.warning else logging.DEBUG if note.kind is Kind.MODEL else logging.INFO
        if level >= least:
            log.log(level, note.message, reason=note.reason, kind=note.kind, name=note.name)
