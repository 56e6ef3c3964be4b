"""The real core, with a store and a clock that are only variables, and a network that misbehaves on request."""

from collections import deque
from random import Random

import msgspec

from roost_scheduler.core.events import Disconnected, Stalled
from roost_scheduler.core.machine import BATCH_WORK, Core
from roost_scheduler.core.outcome import Rejected
from roost_scheduler.core.records import Record
from tests.simulation import safety
from tests.simulation.agents import Agent
from tests.simulation.gateways import Gateway
from tests.simulation.users import Users

FREEZE_SECONDS = 8

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Record).decode


class World:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.now = 1000.0
        self.faulty = True
        self.story = deque(maxlen=3000)
        self.store = {}
        self.streams = {}  # By session: those that the scheduler believes to be open.
        self.sessions = 0
        self.orders_sent = 0
        self.agents = [Agent(self, ordinal) for ordinal in range(random.randint(2, 5))]
        self.gateways = [Gateway(self, f"gateway-{each}") for each in range(random.choice([0, 0, 1, 2]))]
        self.users = Users(self)
        self.watcher = safety.Watcher(self)
        self._restarts = 0
        self._uncommitted = []
        self.restart()

    @property
    def state(self):
        return self.core.state

    def tell(self, *what):
        self.story.append((self.now, what))

    def restart(self):
        """What follows a crash, and a failed commit: all but the store is lost."""
        self.tell("scheduler starts from its store")
        self._restarts += 1
        self._uncommitted = []
        for stream in self.streams.values():
            stream.agent.hung_up_on(stream)
        self.streams = {}
        records = [_decode(_encode(record)) for _, record in sorted(self.store.items())]
        self.core = Core(records, self.now, first_ticket=self._restarts * 10**6)
        self.watcher.restarted()
        for gateway in self.gateways:
            gateway.hung_up_on()
        self.run_batch()

    def submit(self, event, then=None):
        """`then` is called once the event is accepted and committed."""
        self.tell(event)
        try:
            with self.watcher.during(event):
                results = self.core.handle(event, self.now)
        except Rejected as rejection:
            self.tell("rejected", rejection)
            return
        if then:
            self._uncommitted.append((then, results))
        self.deadline = self.now

    def run_batch(self):
        before = self.watcher.before_batch()
        outcome = self.core.settle(self.now, self.random.choice([1, 3, BATCH_WORK]) if self.faulty else BATCH_WORK)
        if outcome.writes and self.faulty and self.random.random() < 0.003:
            self.tell("the commit fails")
            self.restart()
            return
        for key, record in outcome.writes.items():
            if record is None:
                self.store.pop(key, None)
            else:
                self.store[key] = record
        for then, results in self._uncommitted:
            then(results)
        self._uncommitted = []
        self.deadline = outcome.deadline
        for note in outcome.notes:
            self.tell(note.kind, note.name, note.reason, note.message)
        self.watcher.after_batch(before, outcome)
        self._carry_out(outcome)

    def notice_broken(self, stream):
        del self.streams[stream.session]
        self.submit(Disconnected(stream.agent.id, stream.session))

    def pass_time(self, seconds):
        """Deadlines on the way are met on time."""
        end = self.now + seconds
        while self.deadline is not None and self.deadline <= end:
            self._set_clock(max(self.now, self.deadline))
            self.run_batch()
        self._set_clock(end)

    def freeze(self):
        """The scheduler stops for long enough that every agent hangs up."""
        self.pass_time(0)
        for agent in self.agents:
            agent.lose_link()
        self._set_clock(self.now + FREEZE_SECONDS)
        self.watcher.frozen_for(FREEZE_SECONDS)
        self.submit(Stalled())

    def _set_clock(self, now):
        self.now = now
        for agent in self.agents:
            agent.workshop.enforce_leases()

    def _carry_out(self, outcome):
        for orders in (outcome.orders, outcome.worker_orders):
            for session, batch in orders.items():
                self.orders_sent += len(batch)
                self.streams[session].to_agent.extend(batch)
        for session in outcome.drained:
            self.streams[session].drained = True
        for gateway in self.gateways:
            gateway.hear(outcome)
