"""An agent: the real reconciler, between a pretend inference server and a pretend stream."""

from collections import deque

from roost_agent.reconciler import Assignment, CopyId, Death, Load, Reconciler, Residence
from roost_scheduler.core.definitions import Profile, ReplicaId, Workshop
from roost_scheduler.core.events import Condition, Hello, Holding, Leaving, Report, Reported
from roost_scheduler.core.outcome import NO_TICKET, Order
from roost_scheduler.core.routes import Address
from tests.simulation import workshops
from tests.simulation.users import MIB, artifact_of

GONE = "the content is nowhere to be had"


class Stream:
    def __init__(self, agent, session):
        self.agent, self.session = agent, session
        self.to_agent, self.to_scheduler = deque(), deque()
        self.is_leaving = self.drained = False


class Agent:
    def __init__(self, world, ordinal):
        self.world, random = world, world.random
        self.id = ReplicaId(random.choice(["pool", "pool", "pool", "other"]), ordinal)
        # As Seldon's agents do, it gives no tickets, estimates or measurements, and keeps no cache.
        self.is_plain = random.random() < 0.15
        self.memory = random.choice([60, 100, 100, 160]) * MIB
        self.capabilities = frozenset(random.choice([["sklearn"], ["sklearn"], ["sklearn", "onnx"]]))
        self.shared = random.random() < 0.9
        self.labels = random.choice([{"zone": "a"}, {"zone": "b"}, {"zone": "b"}, {}])
        self.gpus = () if self.is_plain else random.choice([(), (), (40 * MIB,), (40 * MIB, 40 * MIB)])
        self.runs_jobs = not self.is_plain and random.random() < 0.7
        self.address = Address(f"host-{ordinal}", 1, 2)
        self.workshop = workshops.Workshop(self)
        self.stream = None
        self.said = deque(maxlen=20)
        self._wipe()

    @property
    def profile(self):
        workshop = Workshop(4000, ("*",), self.address.host, self.workshop.machine, workshops.LEASE)
        workshop = workshop if self.runs_jobs else None
        return Profile(self.memory, self.capabilities, self.address, self.shared, self.labels, self.gpus, workshop)

    # What it does when all is well

    def connect(self):
        self.lose_link()
        self.world.sessions += 1
        self.stream = Stream(self, self.world.sessions)
        holdings = tuple(
            Holding(
                each.model.definition,
                each.copy.version,
                each.ticket,
                Condition[state.name],
                self._measured(each.copy),
                each.model.gpus,
                content=self._content(each.copy) if state.name == "LOADED" else None,
            )
            for each, state in self.reconciler.hello()
        )
        hello = Hello(self.id, self.stream.session, self.profile, holdings, self.workshop.hello(), tuple(self.cache))
        self.world.streams[self.stream.session] = self.stream
        self.world.submit(hello)

    def take_order(self):
        order = self.stream.to_agent.popleft()
        self.world.tell(self.id, "is told", order)
        if not isinstance(order, Order):
            self.workshop.obey(order)
            return
        copy = CopyId(order.definition.name, order.version)
        if order.load:
            self.reconciler.assign(Assignment(copy, order.ticket, order))
        elif not (self.is_plain and order.ticket == NO_TICKET):
            if not order.cache:
                self.cache.pop(copy, None)
            self.reconciler.remove(copy, order.ticket, cache=order.cache and not self.is_plain)
        self._take_output()

    def do_work(self, fail=False):
        copy = self.world.random.choice(list(self.work))
        work = self.work.pop(copy)
        if isinstance(work, Load):
            self._load(copy, work.assignment.model, fail)
        elif (fail or (self.refuses_unloads and self.world.faulty)) and copy in self.loaded:
            self.reconciler.unload_failed(copy, "the server is busy")
        else:
            self.loaded.pop(copy, None)
            content = self.contents.pop(copy, None)
            if content and self.reconciler.is_to_be_cached(copy):
                self.cache[copy] = content
            self.reconciler.unloaded(copy)
        self._take_output()

    def deliver(self):
        stream = self.stream
        self.world.submit(stream.to_scheduler.popleft())

    def leave(self):
        if self.stream:
            self.stream.is_leaving = True
            self.stream.to_scheduler.append(Leaving(self.id, self.stream.session))

    def send(self, reports=(), workers=()):
        if self.stream:
            event = Reported(self.id, self.stream.session, tuple(reports), tuple(workers))
            self.stream.to_scheduler.append(event)
            self.said.append(event)

    # What goes wrong

    def lose_link(self):
        """The scheduler finds out later, if at all."""
        if self.stream:
            self.workshop.renew_leases()
            self.stream = None

    def hung_up_on(self, stream):
        if stream is self.stream:
            self.lose_link()

    def reboot(self):
        self.world.tell(self.id, "reboots, and comes back empty")
        self.lose_link()
        self._wipe()
        self.workshop.reboot()

    def be_replaced(self):
        """Another machine takes its name. The old one's workers run on until their leases lapse."""
        self.world.tell(self.id, "is replaced by another machine")
        self.lose_link()
        self._wipe()
        self.workshop.move_away()

    def lose_server(self):
        if not self.is_plain:
            culprit = self.world.random.choice([None, *self.loaded])
            self.world.tell(self.id, "loses its server, through", culprit)
            self.loaded.clear()
            self.reconciler.server_died(Death("crashed", culprit))
            self._take_output()

    def repeat_itself(self):
        """An old report arrives again: from its own stream, or as if on the present one."""
        if self.said and not self.is_plain:
            old = self.world.random.choice(self.said)
            if self.stream and self.world.random.random() < 0.5:
                self.stream.to_scheduler.append(Reported(self.id, self.stream.session, old.reports, old.workers))
            elif old.session not in self.world.streams:
                self.world.submit(old)

    def _wipe(self):
        self.reconciler = Reconciler()
        self.work = {}
        self.loaded = {}  # What the server really holds, and how much memory each takes.
        self.contents = {}  # Of what is in its folder.
        self.cache = {}
        self.is_hung = False
        self.refuses_unloads = False

    def _load(self, copy, order, fail):
        size, is_broken = artifact_of(order.definition.spec)
        if fail or (is_broken and self.world.faulty):
            self.cache.pop(copy, None)
            self.reconciler.load_failed(copy, "the artifact is corrupt")
        elif not self._fetch(copy, order):
            self.reconciler.load_failed(copy, GONE)
        elif 2 * size > order.memory and not (order.sized or self.is_plain):
            self.reconciler.needs_room(copy, 2 * size)
        else:
            self.loaded[copy] = min(size, order.memory) if self.is_plain else size
            assert sum(self.loaded.values()) <= self.memory, f"{self.id} ran out of memory loading {copy}"
            self.reconciler.loaded(copy, Residence(self._measured(copy)))

    def _fetch(self, copy, order):
        """The content assigned: from the source if that still has it, or else from any agent."""
        at_source = self.world.users.content_at(copy.name)
        elsewhere = {each for agent in self.world.agents for each in (*agent.contents.values(), *agent.cache.values())}
        self.cache.pop(copy, None)
        if not self.is_plain and order.content in (None, at_source, *elsewhere):
            self.contents[copy] = order.content or at_source
        return self.is_plain or copy in self.contents

    def _measured(self, copy):
        return 0 if self.is_plain else self.loaded.get(copy, 0)

    def _content(self, copy):
        return self.contents.get(copy)

    def _take_output(self):
        for work in self.reconciler.take_work():
            self.work[work.assignment.copy if isinstance(work, Load) else work.copy] = work
        if reports := self.reconciler.take_reports():
            self.send(
                Report(
                    *each.copy,
                    None if self.is_plain else each.ticket,
                    Condition.CONTENT_GONE if each.error == GONE else Condition[each.state.name],
                    each.error,
                    each.residence.memory,
                    content=self._content(each.copy),
                )
                for each in reports
            )
