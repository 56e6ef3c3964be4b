"""The core with obedient agents, a store and a clock, for tests that read as stories."""

import itertools

from roost_scheduler.core import definitions as d
from roost_scheduler.core import events, routes
from roost_scheduler.core.events import Condition, Holding, Report, WorkerCondition, WorkerHolding, WorkerReport
from roost_scheduler.core.jobs import status as job_status
from roost_scheduler.core.machine import Core
from roost_scheduler.core.models.objects import ModelState
from roost_scheduler.core.models.status import Status, status_of
from roost_scheduler.core.outcome import Order, Purge, Start

MIB, GIB = 2**20, 2**30
LEASE = 600


def model(name, uri="a", *, memory=MIB, needs=(), server="", gpus=0, gpu_memory=0, selector=(), **deployment):
    spec = d.Spec(uri.encode(), tuple(needs), memory, server, gpus, gpu_memory, tuple(selector))
    return d.ModelDefinition(name, spec, d.Deployment(**deployment))


def job(name, workers=1, *, cpus=1, memory=MIB, gpus=0, image="", policy=d.RestartPolicy.ON_FAILURE, **options):
    group = d.WorkerGroup("worker", workers, memory, 1000 * cpus, 30, restart_policy=policy, gpus=gpus, image=image)
    leader = d.WorkerGroup("master", 1, memory, 1000 * cpus, 30, leader=True, restart_policy=policy)
    groups = (leader, group) if options.pop("with_leader", False) else (group,)
    return d.JobDefinition(name, groups, **{"backoff_limit": 2, **options})


class Agent:
    def __init__(self, cluster, replica, profile):
        self.cluster, self.id, self.profile = cluster, replica, profile
        self.loaded, self.workers = {}, {}
        self.orders, self.held = [], []
        self.holds = set()  # Of "load", "unload" and "stop": such orders wait for `release`.
        self.broken = set()  # URIs
        self.sizes = {}  # By URI: the estimate, and the measurement.
        self.session = None

    @property
    def names(self):
        return sorted(name for name, _ in self.loaded)

    @property
    def running(self):
        return [start for start, report in self.workers.values() if report.condition is WorkerCondition.RUNNING]

    def loads(self, name=None):
        return sum(
            isinstance(each, Order) and each.load and name in (None, each.definition.name) for each in self.orders
        )

    def connect(self, condition=Condition.LOADED):
        self.session = next(self.cluster.sessions)
        holdings = tuple(
            Holding(each.definition, each.version, each.ticket, condition, gpus=each.gpus)
            for each in self.loaded.values()
        )
        workers = tuple(WorkerHolding(report, start.group, start.gpus) for start, report in self.workers.values())
        self.cluster.send(events.Hello(self.id, self.session, self.profile, holdings, workers))
        return self

    def disconnect(self):
        session, self.session, self.held = self.session, None, []
        self.cluster.send(events.Disconnected(self.id, session))

    def release(self):
        held, self.held, self.holds = self.held, [], set()
        for order in held:
            self._carry_out(order)
        self.cluster.settle()

    def report(self, order, condition, error="", content=None):
        self._say(Report(order.definition.name, order.version, order.ticket, condition, error, content=content))
        self.cluster.settle()

    def exit(self, name, code=0, rank=None, condition=WorkerCondition.EXITED):
        for start in self.running:
            if start.job == name and rank in (None, start.rank):
                self._set_worker(start, WorkerReport(start.worker, condition, code, "no such command"))
        self.cluster.settle()

    def report_queue(self, name, level):
        for start in self.running:
            if start.job == name:
                self._set_worker(start, WorkerReport(start.worker, WorkerCondition.RUNNING, queue=level))
        self.cluster.settle()

    def take(self, order):
        self.orders.append(order)
        verb = ("load" if order.load else "unload") if isinstance(order, Order) else type(order).__name__.lower()
        if verb in self.holds:
            self.held.append(order)
        else:
            self._carry_out(order)

    def _carry_out(self, order):
        if isinstance(order, Order):
            self._say(self._load_or_unload(order))
        elif isinstance(order, Start):
            self._set_worker(order, WorkerReport(order.worker, WorkerCondition.RUNNING, master_port=2345))
        elif order.worker in self.workers:
            start, _ = self.workers[order.worker]
            if start in self.running:
                self._set_worker(start, WorkerReport(order.worker, WorkerCondition.EXITED, 143))
            if isinstance(order, Purge):
                del self.workers[order.worker]

    def _load_or_unload(self, order):
        key, uri = (order.definition.name, order.version), order.definition.spec.content.decode()
        estimate, measured = self.sizes.get(uri, (0, 0))
        if not order.load:
            self.loaded.pop(key, None)
            return Report(*key, order.ticket, Condition.UNLOADED)
        if uri in self.broken:
            return Report(*key, order.ticket, Condition.FAILED, "the artifact is corrupt")
        if estimate > order.memory and not order.sized:
            return Report(*key, order.ticket, Condition.NEEDS_ROOM, memory=estimate)
        self.loaded[key] = order
        return Report(*key, order.ticket, Condition.LOADED, memory=measured)

    def _set_worker(self, start, report):
        self.workers[start.worker] = (start, report)
        self._say(workers=(report,))

    def _say(self, *reports, workers=()):
        self.cluster.core.handle(events.Reported(self.id, self.session, reports, workers), self.cluster.now)


class Cluster:
    def __init__(self):
        self.now = 0.0
        self.store, self.agents, self.notes, self.announced = {}, [], [], []
        self.sessions = itertools.count(1)
        self.watched = set()  # The models whose announcements are recorded.
        self.gateway_keeps_up = False
        self.core = Core([], self.now)

    @property
    def state(self):
        return self.core.state

    def connect(self, server="pool", ordinal=0, *, memory=100 * MIB, offers=(), cpus=0, images=("*",), **profile):
        replica = d.ReplicaId(server, ordinal)
        workshop = d.Workshop(1000 * cpus, images, "host", f"machine of {replica}", LEASE) if cpus else None
        address = routes.Address(str(replica), 1, 2)
        self.agents.append(
            Agent(self, replica, d.Profile(memory, frozenset(offers), address, workshop=workshop, **profile))
        )
        return self.agents[-1].connect()

    def apply(self, *definitions, rerun=False):
        return self.send(events.Apply(definitions, rerun))

    def delete(self, name, kind=d.Kind.MODEL):
        self.send(events.Delete(((kind, name),)))

    def send(self, event):
        results = self.core.handle(event, self.now)
        self.settle()
        return results

    def restart(self, reconnect=True):
        self.core = Core(list(self.store.values()), self.now, first_ticket=next(self.sessions) * 10**6)
        connected = [agent for agent in self.agents if agent.session]
        for agent in connected:
            agent.session, agent.held = None, []
        self.settle()
        for agent in connected if reconnect else ():
            agent.connect()

    def attach_gateway(self, keeps_up=True):
        self.gateway_keeps_up = keeps_up
        self.send(routes.GatewayConnected("gateway"))

    def traffic(self, seconds, *report, **queues):
        """The gateway reports once a second: the traffic given, or for each model named a queue level."""
        for _ in range(seconds):
            levels = (routes.Traffic(name, 1, 10, 0, queue) for name, queue in queues.items())
            self.send(routes.TrafficSeen("gateway", (*report, *levels)))
            self.wait(1)

    def wait(self, seconds):
        end = self.now + seconds
        while (deadline := self.settle()) is not None and deadline <= end:
            self.now = deadline
        self.now = end

    def settle(self):
        while True:
            outcome = self.core.settle(self.now)
            self.store |= outcome.writes
            for key in [key for key, record in outcome.writes.items() if record is None]:
                del self.store[key]
            self.notes += outcome.notes
            self.announced += [(name, self.status(name).state) for name in outcome.models.keys() & self.watched]
            if not self._respond(outcome) and (outcome.deadline is None or outcome.deadline > self.now):
                return outcome.deadline

    def _respond(self, outcome):
        by_session = {agent.session: agent for agent in self.agents}
        for orders in (outcome.orders, outcome.worker_orders):
            for session, batch in orders.items():
                for order in batch:
                    by_session[session].take(order)
        has_news = self.gateway_keeps_up and (outcome.revision or outcome.unrouted)
        if has_news:
            self.core.handle(routes.GatewayAcked("gateway", outcome.revision), self.now)
            self.core.handle(routes.RequestsEnded(tuple(outcome.unrouted)), self.now)
        return outcome.orders or outcome.worker_orders or has_news

    def status(self, name):
        if found := self.state.models.get(name):
            return status_of(self.state, found, found.newest)
        assert name in self.state.tombstones, f"{name} is not known"
        return Status(ModelState.TERMINATED, "", 0, 0, "", 0)

    def split(self, name):
        """Who gets how much of a route's traffic."""
        return {(target.model, target.version): target.weight for target in self.state.routing.table[name].targets}

    def job(self, name):
        """Its state, how many workers are active, and the reason; or None once there is no record of it."""
        if found := self.state.jobs.by_name.get(name):
            return (
                job_status.state_of(found),
                job_status.active_workers(found),
                job_status.reason_for(self.state, found),
            )
        assert (d.Kind.JOB, name) not in self.store
        return None

    def noted(self, reason):
        return [note for note in self.notes if note.reason == reason]
