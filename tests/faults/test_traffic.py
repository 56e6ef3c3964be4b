"""Changes and faults under steady traffic, through a real gateway to real MLServers. SOAK=1 runs them at full size."""

import asyncio
import contextlib
import random
import signal
import time
from types import SimpleNamespace

import psutil
import pytest

from tests.api.cluster import Cluster, fresh, model, refusal
from tests.faults.disks import full_disk
from tests.faults.traffic import Traffic
from tests.support.agents import START_PATIENCE, AgentProcess, gone
from tests.support.models import predict, python_model
from tests.support.processes import RoostProcess, SchedulerProcess, free_port, listens
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.slow

# So that some requests are always in flight.
THINKING = "await asyncio.sleep(0.03)"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("traffic"), free_port()
    address = f"127.0.0.1:{port}"
    with contextlib.ExitStack() as running:
        scheduler = running.enter_context(SchedulerProcess(folder))
        agents = [running.enter_context(AgentProcess(scheduler, folder, replica=replica)) for replica in range(2)]
        running.enter_context(
            RoostProcess("gateway", "--listen", address, log=folder / "gateway.log", env=scheduler.client_env)
        )
        until(lambda: listens(port), "the gateway listens")
        yield SimpleNamespace(scheduler=scheduler, agents=[agent.connected() for agent in agents], gateway=address)


@pytest.fixture
async def cluster(fleet):
    cluster = Cluster(fleet.scheduler)
    cluster.pool = "pool"
    yield cluster
    await cluster.delete(*await cluster.models())
    await cluster.close()
    assert "Traceback" not in fleet.scheduler.output


@contextlib.contextmanager
def frozen(*processes):
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def sole_holder(fleet, name):
    holders = [agent for agent in fleet.agents if any(copy.startswith(f"{name}_") for copy in agent.artifacts())]
    return holders[0] if len(holders) == 1 else None


async def both_replicas_connect(cluster):
    async def connected():
        return len(await cluster.replicas()) == 2

    await eventually(connected, "both replicas are connected")


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_no_request_fails_across_updates_drains_scale_changes_and_scheduler_kills(
    cluster, fleet, full_size, tmp_path
):
    changes, kill_every = (20, 4) if full_size else (2, 2)
    name = fresh("iris")

    def version(factor):
        return python_model(tmp_path / str(factor), factor, on_predict=THINKING)

    await cluster.serve(model(name, version(1).uri))
    async with Traffic(fleet.gateway, name) as traffic:
        for change in range(1, changes + 1):
            artifact, replicas = version(change + 1), 1 + change % 2
            await cluster.scale(name, replicas)
            await cluster.rolled_out(name)
            await traffic.flows()

            await cluster.apply(model(name, artifact.uri, replicas=replicas))
            if change % kill_every == 0:  # In the middle of the update.
                await cluster.restart()
                await both_replicas_connect(cluster)
            await cluster.rolled_out(name)
            assert await asyncio.to_thread(predict, fleet.gateway, name) == pytest.approx(artifact.expected)

            await cluster.scale(name, 1)
            holder = min((await cluster.newest(name)).modelReplicaState)
            await cluster.drain(holder)
            await cluster.control.Uncordon(cluster.selector(holder))
            await traffic.flows()
    print(f"{changes} updates, drains and scale changes, {changes // kill_every} scheduler kills: {traffic}")
    assert traffic.failures == []


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_no_request_fails_whenever_in_a_change_the_scheduler_is_killed(cluster, fleet, full_size, tmp_path):
    rounds, pauses, name = 20 if full_size else 1, random.Random(0), fresh("iris")
    canary = {"canary": {"steps": [50], "stepSeconds": 0.05, "minRequests": 1}}

    async def kill_soon():
        await asyncio.sleep(pauses.expovariate(1 / 0.03))
        await cluster.restart()
        await both_replicas_connect(cluster)

    await cluster.serve(model(name, python_model(tmp_path, on_predict=THINKING).uri))
    async with Traffic(fleet.gateway, name) as traffic:
        for number in range(rounds):
            spec = {"parameters": [{"name": "round", "value": str(number)}]}
            await cluster.apply(model(name, tmp_path, replicas=2, deployment=canary if number % 2 else None, **spec))
            await kill_soon()
            await cluster.rolled_out(name)

            await cluster.scale(name, 1)
            await kill_soon()
            holder = await eventually(lambda: sole_holder(fleet, name), "one copy is left")

            await cluster.control.Drain(cluster.selector(fleet.agents.index(holder))).read()
            await kill_soon()
            await cluster.drain(fleet.agents.index(holder))
            await cluster.control.Uncordon(cluster.selector())
    print(f"{3 * rounds} scheduler kills in the middle of changes: {traffic}")
    assert traffic.failures == []


@pytest.mark.soak
async def test_a_canary_that_fails_is_rolled_back_and_a_good_one_is_promoted(cluster, fleet, tmp_path):
    name, canary = fresh("iris"), {"canary": {"steps": [20, 50], "stepSeconds": 1, "minRequests": 10}}
    old, good = python_model(tmp_path / "old", 2), python_model(tmp_path / "good", 3)
    bad = python_model(tmp_path / "bad", on_predict="raise ValueError('a bad release')")
    await cluster.serve(model(name, old.uri))

    async with Traffic(fleet.gateway, name) as traffic:
        await cluster.apply(model(name, bad.uri, deployment=canary))
        reason = (await cluster.reaches(name, "ModelFailed")).state.reason
        assert "the canary was rolled back" in reason
        await eventually(lambda: all(f"{name}_2" not in agent.artifacts() for agent in fleet.agents), "it is unloaded")
    print(f"a bad canary: {traffic}; {reason}")
    assert predict(fleet.gateway, name) == pytest.approx(old.expected)

    async with Traffic(fleet.gateway, name) as traffic:
        await cluster.serve(model(name, good.uri, deployment=canary))
    print(f"a good canary: {traffic}")
    assert traffic.failures == []
    assert predict(fleet.gateway, name) == pytest.approx(good.expected)
    steps = [event.message for event in await cluster.events("MODEL", name) if event.reason == "Canary"]
    assert steps[-2:] == ["version 3 takes 20% of traffic", "version 3 takes 50% of traffic"]


@pytest.mark.soak
@pytest.mark.parametrize("victim", ["server", "replica"])
async def test_a_kill_of_one_of_two_replicas_fails_only_requests_already_sent(cluster, fleet, tmp_path, victim):
    name, agent = fresh("iris"), fleet.agents[0]
    await cluster.serve(model(name, python_model(tmp_path, on_predict=THINKING).uri, replicas=2))
    server = agent.server_process()

    async with Traffic(fleet.gateway, name) as traffic:
        await traffic.flows(20)
        if victim == "replica":
            agent.kill()
        with contextlib.suppress(psutil.NoSuchProcess):
            server.kill()
        until(lambda: gone(server), "the server ends")
        killed_at = time.monotonic()
        await traffic.flows(50)
        if victim == "replica":
            agent.start()
            await asyncio.to_thread(agent.connected)
        await cluster.reaches(name, "ModelAvailable", 2, START_PATIENCE)
        await traffic.flows(20)
    print(f"kill -9 of a {victim}: {traffic}")
    assert [failure for failure in traffic.failures if failure.sent_at > killed_at] == []


async def test_a_replica_that_is_told_to_stop_first_finishes_its_long_requests(cluster, fleet, tmp_path):
    name = fresh("iris")
    version = await cluster.serve(model(name, python_model(tmp_path, on_predict="await asyncio.sleep(3)").uri))
    holder = fleet.agents[min(version.modelReplicaState)]
    async with Traffic(fleet.gateway, name) as traffic:
        await traffic.flows(1)
        holder.process.terminate()
        await eventually(lambda: holder.process.poll() is not None, "the agent stops")
        holder.start()
    holder.connected()
    assert traffic.failures == []


async def test_a_frozen_replica_loses_its_traffic_to_the_other(cluster, fleet, tmp_path):
    name, agent = fresh("iris"), fleet.agents[0]
    artifact = python_model(tmp_path)
    await cluster.serve(model(name, artifact.uri, replicas=2))
    with frozen(agent.process, agent.server_process()):
        await cluster.reaches(name, "ScheduleFailed", 1)
        await cluster.serve(model(fresh("marker"), artifact.uri))  # Routes reach the gateway in order.
        async with Traffic(fleet.gateway, name) as traffic:
            await traffic.flows(20)
    await cluster.reaches(name, "ModelAvailable", 2)
    assert traffic.failures == []


async def test_replicas_that_the_scheduler_cannot_hear_keep_their_traffic(cluster, fleet, tmp_path):
    name = fresh("iris")
    await cluster.serve(model(name, python_model(tmp_path).uri))
    async with Traffic(fleet.gateway, name) as traffic:
        with frozen(*(agent.process for agent in fleet.agents)):
            await cluster.reaches(name, "ScheduleFailed", 0)
            await traffic.flows(20)
        await both_replicas_connect(cluster)
        await cluster.rolled_out(name)
        await traffic.flows(20)
    assert traffic.failures == []


async def test_a_scheduler_with_a_full_disk_fails_no_request(cluster, fleet, tmp_path):
    name = fresh("iris")
    await cluster.serve(model(name, python_model(tmp_path).uri))
    async with Traffic(fleet.gateway, name) as traffic:
        with full_disk(fleet.scheduler):
            assert (await refusal(cluster.delete(name)))[0] == "UNAVAILABLE"
            await cluster.reaches(name, "ModelAvailable")
            await traffic.flows(20)
    assert traffic.failures == []


@pytest.mark.parametrize("store", ["restored", "lost"])
async def test_a_store_that_is_behind_fails_no_request_when_the_gateway_is_back_before_the_agents(
    cluster, fleet, tmp_path, store
):
    updated, created = fresh("updated"), fresh("created")
    await cluster.serve(model(updated, python_model(tmp_path / "first").uri))
    backup = await cluster.backup(tmp_path / "backup")
    for name in (updated, created):
        await cluster.serve(model(name, python_model(tmp_path / name).uri))

    async with Traffic(fleet.gateway, updated) as first, Traffic(fleet.gateway, created) as second:
        with frozen(*(agent.process for agent in fleet.agents)):
            await (cluster.restore(backup) if store == "restored" else cluster.lose_store())
            await asyncio.sleep(2)  # As long as an agent may wait between two tries.
        await both_replicas_connect(cluster)
        await cluster.all_available()
        await first.flows()
        await second.flows()
    assert {failure.error for failure in first.failures + second.failures} == set()
