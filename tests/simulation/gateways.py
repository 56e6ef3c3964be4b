"""A gateway: a table that lags behind the scheduler's by as much as chance has it."""

from collections import deque

from roost_scheduler.core.routes import GatewayAcked, GatewayConnected, GatewayLeft, RequestsEnded, Traffic, TrafficSeen


class Gateway:
    def __init__(self, world, name):
        self.world, self.name = world, name
        self.table = {}
        self.is_connected = False
        self.is_written_off = True  # The scheduler has not waited for it at some point since it last caught up.
        self.unapplied = deque()
        self.finishing = []

    def connect(self):
        routing = self.world.state.routing
        self.world.submit(GatewayConnected(self.name))
        self.world.run_batch()
        if routing is self.world.state.routing:  # Else the commit failed.
            self.is_connected = True
            self.unapplied = deque([(routing.revision, dict.fromkeys(self.table) | routing.table)])
            self.finishing = list(routing.finishing)

    def disconnect(self):
        if self.is_connected:
            self.hung_up_on()
            self.world.submit(GatewayLeft(self.name))

    def hung_up_on(self):
        self.is_connected = False
        self.unapplied.clear()
        self.finishing = []

    def hear(self, outcome):
        if self.is_connected:
            if outcome.revision:
                self.unapplied.append((outcome.revision, outcome.routes))
            self.finishing += outcome.unrouted

    def catch_up(self):
        if self.unapplied:
            revision, changes = self.unapplied.popleft()
            self.table = {name: route for name, route in (self.table | changes).items() if route is not None}
            self.world.submit(GatewayAcked(self.name, revision))
            known = self.world.state.routing.gateways[self.name]
            self.is_written_off &= bool(self.unapplied) or known.stuck
        elif self.finishing:
            self.world.submit(RequestsEnded(tuple(self.finishing)))
            self.finishing = []

    def report(self, load_of):
        """`load_of` gives a target's queue, and how many of its ten requests failed."""
        traffic = [
            Traffic(target.model, target.version, 10, load[1], load[0] * target.weight / 100)
            for name, route in self.table.items()
            for target in route.targets
            if target.model == name and (load := load_of(target))
        ]
        self.world.submit(TrafficSeen(self.name, tuple(traffic)))

    def routes_to(self, name, version, address):
        return any(
            (target.model, target.version) == (name, version) and address in target.addresses
            for route in self.table.values()
            for target in (*route.targets, *(route.mirror.targets if route.mirror else ()))
        )
