"""A scheduler process on loopback, agents that answer at once, and a subscriber that follows every model."""

import asyncio
import contextlib
import shlex
import subprocess
import tempfile
import time

import grpc
import psutil

from roost_proto import link_pb2, link_pb2_grpc, scheduler_pb2_grpc, seldon_agent_pb2_grpc
from roost_proto import scheduler_pb2 as pb
from roost_proto import seldon_agent_pb2 as seldon
from tests.support.processes import ROOST, free_port
from tests.support.scripted import open_channel
from tests.support.waiting import eventually

ROOST_COMMAND = f"{ROOST} scheduler --listen 127.0.0.1:{{port}} --state-dir {{state}} --no-auth"
MIB = 2**20
AVAILABLE, ENDED, UNPLACED = (
    pb.ModelStatus.ModelAvailable,
    pb.ModelStatus.ModelTerminated,
    pb.ModelStatus.ScheduleFailed,
)


def model(name, memory=MIB, needs="sklearn", selector=None, **deployment):
    spec = {"uri": f"file:///models/{name}", "memoryBytes": memory, "requirements": [needs], "selector": selector}
    return pb.Model(meta={"name": name}, modelSpec=spec, deploymentSpec={"replicas": 1, **deployment})


class Scheduler:
    def __init__(self, command=ROOST_COMMAND):
        self.command, self.port, self.tasks = command, free_port(), set()
        self.address = f"127.0.0.1:{self.port}"

    async def __aenter__(self):
        self._folder = tempfile.TemporaryDirectory()
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.kill()
        self._folder.cleanup()

    async def start(self):
        command = self.command.format(port=self.port, state=self._folder.name)
        self.process = psutil.Popen(shlex.split(command), stderr=subprocess.DEVNULL)
        self.channel = open_channel(self.address)
        self.api = scheduler_pb2_grpc.SchedulerStub(self.channel)

        async def answers():
            with contextlib.suppress(grpc.aio.AioRpcError):
                return await self.api.SchedulerStatus(pb.SchedulerStatusRequest()) is not None

        await eventually(answers, "the scheduler answers")

    async def kill(self):
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        await self.channel.close()
        self.process.kill()
        self.process.wait()

    def spawn(self, work):
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)
        return task

    @property
    def memory_mib(self):
        return self.process.memory_info().rss / MIB

    @property
    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    async def has_replicas(self, count):
        async def all_listed():
            return sum([len(each.resources) async for each in self.api.ServerStatus(pb.ServerStatusRequest())]) == count

        await eventually(all_listed, "every replica is listed")


class Goal:
    """Waits until some models have each been seen in a state."""

    def __init__(self):
        self._awaited = {}

    def reach(self, names, state, also=lambda version: True):
        left, done = set(names), asyncio.Future()
        self._awaited.update(dict.fromkeys(names, (state, also, left, done)))
        return asyncio.wait_for(done, 600)

    def see(self, status):
        if awaited := self._awaited.get(status.modelName):
            state, also, left, done = awaited
            if status.versions[0].state.state == state and also(status.versions[0]):
                del self._awaited[status.modelName]
                left.remove(status.modelName)
                if not left:
                    done.set_result(None)


async def timed(*work):
    start = time.perf_counter()
    await asyncio.gather(*work)
    return time.perf_counter() - start


async def seldon_agent(scheduler, index, memory, held):
    config = {"memoryBytes": memory, "capabilities": ["sklearn"]}
    hello = seldon.AgentSubscribeRequest(serverName="pool", replicaIdx=index, shared=True, replicaConfig=config)
    async with open_channel(scheduler.address) as channel:
        api = seldon_agent_pb2_grpc.AgentServiceStub(channel)
        async for order in api.Subscribe(hello):
            name, is_load = order.modelVersion.model.meta.name, order.operation == order.LOAD_MODEL
            (held.add if is_load else held.discard)(name)
            event = seldon.ModelEventMessage(serverName="pool", replicaIdx=index, modelName=name)
            event.modelVersion, event.event = order.modelVersion.version, event.LOADED if is_load else event.UNLOADED
            await api.AgentEvent(event)


async def link_agent(scheduler, index, memory, server="pool", capabilities=("sklearn",), **profile):
    """Its loads, unloads and workers all end at once."""
    hello = link_pb2.Hello(
        server=server, replica=index, shared=True, memory_bytes=memory, capabilities=capabilities, **profile
    )
    async with open_channel(scheduler.address) as channel:
        call = link_pb2_grpc.AgentsStub(channel).Link()
        await call.write(link_pb2.AgentMessage(hello=hello))
        async for orders in call:
            message = link_pb2.AgentMessage()
            add = message.reports.reports.add
            for each in orders.assignments:
                add(name=each.model.meta.name, version=each.version, ticket=each.ticket, state=link_pb2.LOADED)
            for each in orders.removals:
                add(name=each.name, version=each.version, ticket=each.ticket, state=link_pb2.UNLOADED)
            for each in orders.starts:
                message.reports.workers.add(worker=each.worker, state=link_pb2.WorkerReport.EXITED)
            await call.write(message)
