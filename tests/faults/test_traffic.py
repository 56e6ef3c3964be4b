"""Changes and faults under steady traffic, through a real gateway to real MLServers. SOAK=1 runs them at full size."""

import asyncio
import contextlib
import time
from types import SimpleNamespace

import psutil
import pytest

from tests.api.cluster import Cluster, fresh, model
from tests.faults.traffic import Traffic
from tests.support.agents import START_PATIENCE, AgentProcess, gone
from tests.support.models import predict, python_model
from tests.support.processes import RoostProcess, SchedulerProcess, free_port, listens
from tests.support.waiting import eventually, until

pytestmark = [pytest.mark.soak, pytest.mark.slow, pytest.mark.timeout(900)]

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


async def both_replicas_connect(cluster):
    async def connected():
        return len(await cluster.replicas()) == 2

    await eventually(connected, "both replicas are connected")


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
