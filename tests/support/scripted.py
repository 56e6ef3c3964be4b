"""Agents that load nothing and answer as a test tells them, on Seldon's protocol and on Roost's link."""

import asyncio
import contextlib
import functools
import itertools
import random
from types import SimpleNamespace
from typing import NamedTuple

import grpc

from roost_common import transport
from roost_proto import link_pb2, link_pb2_grpc, scheduler_pb2, scheduler_pb2_grpc, seldon_agent_pb2_grpc
from roost_proto import seldon_agent_pb2 as seldon_pb2
from tests.support.waiting import PATIENCE, eventually

MIB, GIB = 2**20, 2**30

_SERIALS = itertools.cycle(range(1, 2**16))


def open_channel(address):
    quick_return = (("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100))
    return grpc.aio.insecure_channel(address, (*transport.CHANNEL_OPTIONS, *quick_return))


def with_token(stub, token, **defaults):
    """The same calls, each carrying the token."""
    metadata = transport.bearer(token)
    return SimpleNamespace(
        **{name: functools.partial(call, metadata=metadata, **defaults) for name, call in vars(stub).items()}
    )


class Order(NamedTuple):
    verb: str  # "load" or "unload".
    name: str
    version: int
    model: scheduler_pb2.Model | None = None
    ticket: int = 0


class ScriptedAgent:
    """It carries out each order at once, unless its verb is in `stalls` or its URI is in `failures`."""

    def __init__(self, scheduler, server, replica=0, *, memory=GIB, capabilities=("sklearn",), shared=True):
        self.address, self.token = scheduler.address, scheduler.token
        self.server, self.replica = server, replica
        self.memory, self.capabilities, self.shared = memory, capabilities, shared
        self.serial = next(_SERIALS)  # Announced as the port of no host, so that statuses tell agents apart.
        self.copies = {}  # The order that loaded each, by name and version.
        self.orders, self.stalled = [], []
        self.stalls, self.failures = set(), {}
        self.hellos = 0
        self._task = None

    def versions(self, name):
        return sorted(version for held, version in self.copies if held == name)

    def told(self, verb, name=None):
        return [order for order in self.orders if order.verb == verb and name in (None, order.name)]

    def bring(self, model, version=1):
        """Holds a copy that no scheduler has asked it for."""
        self.copies[model.meta.name, version] = Order("load", model.meta.name, version, model)

    async def connect(self, *, persistent=False):
        """Returns once the hello is accepted. A persistent agent comes back whenever its stream ends."""
        self._welcome = asyncio.Event()
        self._task = asyncio.create_task(self._persist() if persistent else self._session())
        welcome = asyncio.create_task(self._welcome.wait())
        await asyncio.wait([self._task, welcome], timeout=PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        welcome.cancel()
        if self._task.done():
            raise self._task.result()
        assert self._welcome.is_set(), "the scheduler never took the hello"
        return self

    async def disconnect(self):
        if self._task:
            self._task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._task

    async def ended(self):
        """The error with which the scheduler ended the stream."""
        return await asyncio.wait_for(self._task, PATIENCE)

    async def resume(self):
        stalled, self.stalled, self.stalls = self.stalled, [], set()
        await self._answer(stalled)

    async def _persist(self):
        while True:
            await self._session()
            await asyncio.sleep(random.uniform(0.05, 0.2))

    async def _session(self):
        self.stalled.clear()
        async with open_channel(self.address) as channel:
            try:
                await self._speak(channel)
            except grpc.aio.AioRpcError as error:
                return error

    def _welcomed(self):
        self.hellos += 1
        self._welcome.set()

    async def _obey(self, orders):
        self.orders += orders
        self.stalled += [order for order in orders if order.verb in self.stalls]
        await self._answer([order for order in orders if order.verb not in self.stalls])

    async def _answer(self, orders):
        if orders:
            await self.report([(order, *self._carry_out(order)) for order in orders])

    def _carry_out(self, order):
        if order.verb == "unload":
            self.copies.pop((order.name, order.version), None)
            return "UNLOADED", ""
        if error := self.failures.get(order.model.modelSpec.uri):
            return "FAILED", error
        self.copies[order.name, order.version] = order
        return "LOADED", ""


class LinkAgent(ScriptedAgent):
    def hello(self):
        assignments = ({"model": c.model, "version": c.version, "ticket": c.ticket} for c in self.copies.values())
        return link_pb2.Hello(
            server=self.server,
            replica=self.replica,
            shared=self.shared,
            memory_bytes=self.memory,
            capabilities=self.capabilities,
            http_port=self.serial,
            holdings=[{"assignment": assignment, "state": link_pb2.LOADED} for assignment in assignments],
        )

    async def send(self, message):
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):  # The reader learns why.
            async with self._writing:
                await self._call.write(message)

    async def report(self, outcomes):
        """Each outcome is an order, the name of a CopyState, and an error."""
        reports = [
            {"name": order.name, "version": order.version, "ticket": order.ticket, "state": state, "error": error}
            for order, state, error in outcomes
        ]
        await self.send(link_pb2.AgentMessage(reports={"reports": reports}))

    async def leave(self):
        """Asks for its copies to be moved, and returns when the scheduler lets it go."""
        await self.send(link_pb2.AgentMessage(leaving={}))
        await self._drained.wait()

    async def _speak(self, channel):
        self._call = link_pb2_grpc.AgentsStub(channel).Link(metadata=transport.bearer(self.token))
        self._writing, self._drained, welcomed = asyncio.Lock(), asyncio.Event(), False
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            async with self._writing:
                if transport.GO_AHEAD in await self._call.initial_metadata():
                    await self._call.write(link_pb2.AgentMessage(hello=self.hello()))
        async for batch in self._call:
            if not welcomed:
                welcomed, self.epoch = True, batch.epoch
                self._welcomed()
            loads = [Order("load", a.model.meta.name, a.version, a.model, a.ticket) for a in batch.assignments]
            await self._obey([Order("unload", r.name, r.version, None, r.ticket) for r in batch.removals] + loads)
            if batch.drained:
                self._drained.set()


class SeldonAgent(ScriptedAgent):
    def hello(self):
        config = {"memoryBytes": self.memory, "capabilities": self.capabilities, "inferenceHttpPort": self.serial}
        return seldon_pb2.AgentSubscribeRequest(
            serverName=self.server,
            replicaIdx=self.replica,
            shared=self.shared,
            replicaConfig=config,
            loadedModels=[{"model": copy.model, "version": copy.version} for copy in self.copies.values()],
        )

    async def report(self, outcomes):
        for order, state, error in outcomes:
            event = seldon_pb2.ModelEventMessage(
                serverName=self.server,
                replicaIdx=self.replica,
                modelName=order.name,
                modelVersion=order.version,
                event="LOAD_FAILED" if state == "FAILED" else state,
                message=error,
            )
            await self._stub.AgentEvent(event)

    async def leave(self):
        await self._stub.AgentDrain(seldon_pb2.AgentDrainRequest(serverName=self.server, replicaIdx=self.replica))

    async def _speak(self, channel):
        self._stub = with_token(seldon_agent_pb2_grpc.AgentServiceStub(channel), self.token)
        looking = asyncio.create_task(self._await_listing(channel))
        try:
            async for message in self._stub.Subscribe(self.hello()):
                verb = "load" if message.operation == message.LOAD_MODEL else "unload"
                copy = message.modelVersion
                await self._obey([Order(verb, copy.model.meta.name, copy.version, copy.model)])
        finally:
            looking.cancel()

    async def _await_listing(self, channel):
        """This protocol has no answer to a hello, so the agent looks for itself among the replicas."""
        api = with_token(scheduler_pb2_grpc.SchedulerStub(channel), self.token)

        async def is_listed():
            servers = [server async for server in api.ServerStatus(scheduler_pb2.ServerStatusRequest())]
            return any(replica.httpPort == self.serial for server in servers for replica in server.resources)

        with contextlib.suppress(grpc.aio.AioRpcError):
            await eventually(is_listed, "the replica is listed")
            self._welcomed()
