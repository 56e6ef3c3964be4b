"""A real scheduler process, as its callers and its scripted agents see it."""

import asyncio
import itertools
import subprocess

import grpc
import psutil
import pytest

from roost_common import limits
from roost_proto import control_pb2, control_pb2_grpc, scheduler_pb2_grpc
from roost_proto import scheduler_pb2 as pb
from tests.support.processes import ROOST
from tests.support.scripted import LinkAgent, open_channel, with_token
from tests.support.waiting import PATIENCE, eventually

_NUMBERS = itertools.count(1)
_FIELDS = {pb.Model: "model", pb.ServerNotify: "server", pb.Experiment: "experiment"}


def fresh(word):
    """A name that no other test has used."""
    return f"{word}-{next(_NUMBERS)}"


def model(name, uri="/models/first", *, replicas=1, deployment=None, meta=None, **spec):
    return pb.Model(
        meta={"name": name, **(meta or {})},
        modelSpec={"uri": str(uri), **spec},
        deploymentSpec={"replicas": replicas, **(deployment or {})},
    )


def experiment(name, weights, **fields):
    candidates = [{"name": candidate, "weight": weight} for candidate, weight in weights.items()]
    return pb.Experiment(name=name, candidates=candidates, **fields)


def state_of(version):
    return pb.ModelStatus.ModelState.Name(version.state.state)


async def refusal(call):
    """The name of the code with which a call or a stream fails, and its message."""
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await (call.read() if hasattr(call, "read") else call)
    return caught.value.code().name, caught.value.details()


def complaint(*arguments):
    """The one line with which `roost ARGUMENTS` fails."""
    result = subprocess.run([ROOST, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


class Cluster:
    def __init__(self, scheduler):
        self.scheduler, self.pool = scheduler, fresh("pool")
        self.agents, self.agent_class = [], LinkAgent
        self._tasks = []
        self._dial()

    def _dial(self):
        self.channel, token = open_channel(self.scheduler.address), self.scheduler.token
        self.api = with_token(scheduler_pb2_grpc.SchedulerStub(self.channel), token, timeout=2 * PATIENCE)
        self.control = with_token(control_pb2_grpc.ControlStub(self.channel), token, timeout=2 * PATIENCE)

    async def close(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(agent.disconnect() for agent in self.agents))
        await self.channel.close()

    def spawn(self, work):
        """Runs `work` until the test ends."""
        self._tasks.append(asyncio.ensure_future(work))
        return self._tasks[-1]

    # The scheduler's process

    @property
    def process(self):
        return psutil.Process(self.scheduler.process.pid)

    async def start(self):
        await asyncio.to_thread(self.scheduler.start)
        old = self.channel
        self._dial()
        await old.close()

    async def restart(self):
        """`kill -9`, and a new scheduler on the same state."""
        self.scheduler.kill()
        await self.start()

    async def restore(self, backup):
        self.scheduler.kill()
        command = [ROOST, "restore", backup, "--state-dir", self.scheduler.state_dir]
        await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
        await self.start()

    async def lose_store(self):
        self.scheduler.kill()
        for file in self.scheduler.state_dir.glob("store.db*"):
            file.unlink()
        await self.start()

    def stop(self):
        self.scheduler.process.terminate()
        assert self.scheduler.process.wait(PATIENCE) == 0

    # Agents

    def new_agent(self, replica=0, *, server=None, **profile):
        self.agents.append(self.agent_class(self.scheduler, server or self.pool, replica, **profile))
        return self.agents[-1]

    async def connect(self, replica=0, *, persistent=False, **profile):
        return await self.new_agent(replica, **profile).connect(persistent=persistent)

    async def disconnect(self, agent):
        """Returns once the scheduler has noticed."""

        async def noticed():
            return all(replica.httpPort != agent.serial for replica in await self.replicas())

        await agent.disconnect()
        await eventually(noticed, "the replica is gone")

    # Changes

    async def apply(self, *definitions, dry_run=False):
        objects = [{_FIELDS[type(each)]: each} for each in definitions]
        return (await self.control.Apply(control_pb2.ApplyRequest(objects=objects, dry_run=dry_run))).results

    async def serve(self, definition):
        await self.apply(definition)
        return await self.rolled_out(definition.meta.name)

    async def delete(self, *names, kind="MODEL"):
        await self.control.Delete(control_pb2.DeleteRequest(objects=[{"kind": kind, "name": name} for name in names]))

    async def scale(self, name, replicas):
        return await self.control.Scale(control_pb2.ScaleRequest(model=name, replicas=replicas))

    def selector(self, replica=None):
        return control_pb2.ReplicaSelector(server=self.pool, replica=replica)

    async def drain(self, replica=None):
        return [progress async for progress in self.control.Drain(self.selector(replica))]

    async def clear(self):
        """Leaves a shared scheduler with no agent and no object."""
        for agent in self.agents:
            await self.disconnect(agent)
        for kind, listing in (("EXPERIMENT", self.experiments), ("MODEL", self.models), ("SERVER", self.servers)):
            names = list(await listing())
            for start in range(0, len(names), limits.BATCH_OBJECTS):
                await self.delete(*names[start : start + limits.BATCH_OBJECTS], kind=kind)

        async def is_empty():
            return not await self.models()

        await eventually(is_empty, "every model has ended")

    # Reading

    async def models(self, *names):
        batches = self.control.GetModels(control_pb2.GetModelsRequest(names=names))
        return {status.modelName: status async for batch in batches for status in batch.models}

    async def newest(self, name):
        return (await self.models(name))[name].versions[0]

    async def servers(self):
        return {status.serverName: status async for status in self.api.ServerStatus(pb.ServerStatusRequest())}

    async def replicas(self):
        return [replica for server in (await self.servers()).values() for replica in server.resources]

    async def experiments(self):
        statuses = self.api.ExperimentStatus(pb.ExperimentStatusRequest())
        return {status.experimentName: status async for status in statuses}

    async def explain(self, name):
        return await self.control.Explain(control_pb2.ExplainRequest(model=name))

    async def events(self, kind=None, name=""):
        subject = {"kind": kind, "name": name} if kind else None
        return list((await self.control.GetEvents(control_pb2.GetEventsRequest(object=subject))).events)

    async def everything(self):
        """All that a caller can see, for proving that nothing changed."""
        return await self.models(), await self.servers(), await self.experiments(), await self.events()

    async def backup(self, path):
        path.write_bytes(b"".join([chunk.data async for chunk in self.control.Backup(control_pb2.BackupRequest())]))
        return path

    def subscribe(self):
        """The newest status that a subscriber has had of each model."""
        seen = {}

        async def follow():
            async for status in self.api.SubscribeModelStatus(pb.ModelSubscriptionRequest()):
                seen[status.modelName] = status.versions[0]

        self.spawn(follow())
        return seen

    # Waiting

    async def reaches(self, name, state, copies=None, patience=PATIENCE):
        async def reached():
            version = await self.newest(name)
            return state_of(version) == state and copies in (None, version.state.availableReplicas) and version

        return await eventually(reached, f"{name} is {state}", patience)

    async def rolled_out(self, name, patience=PATIENCE):
        """Waits until the newest version is all that there is of the model."""

        async def finished():
            status = (await self.models(name))[name]
            is_whole = not status.versions[0].state.unavailableReplicas
            return status.rolledOut and len(status.versions) == 1 and is_whole and status.versions[0]

        return await eventually(finished, f"{name} has rolled out", patience)

    async def all_available(self, patience=PATIENCE):
        async def available():
            return all(state_of(status.versions[0]) == "ModelAvailable" for status in (await self.models()).values())

        await eventually(available, "every model is available", patience)

    async def hears(self, agent):
        """Returns once the agent has had all earlier orders and its reports are in, by sending a model after them."""
        name = fresh("marker")
        holders = len((await self.servers())[agent.server].resources)
        await self.apply(
            model(name, server=agent.server, replicas=holders, memoryBytes=1, deployment={"minReplicas": 1})
        )
        await eventually(lambda: agent.versions(name), "the marker is loaded")
        await self.reaches(name, "ModelAvailable")
        await self.delete(name)
        await self.reaches(name, "ModelTerminated")
        for each in self.agents:
            each.orders = [order for order in each.orders if order.name != name]
