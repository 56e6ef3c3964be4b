"""Peers that freeze, and links that break with or without a word."""

import asyncio
import signal
import time

import pytest

from roost_common import transport
from tests.api.cluster import model
from tests.faults.proxy import Proxy
from tests.support.waiting import eventually

PROMISED_SECONDS = 10


async def placements(cluster):
    return [event for event in await cluster.events() if event.reason == "Placed"]


async def serves_from(cluster, name, replica):
    async def moved():
        version = await cluster.newest(name)
        return list(version.modelReplicaState) == [replica] and version.state.availableReplicas

    await eventually(moved, f"{name} serves from replica {replica}")


async def copies_held(cluster, count):
    async def held():
        return sum(replica.numLoadedModels for replica in await cluster.replicas()) == count

    await eventually(held, f"the replicas hold {count} copies")


@pytest.mark.slow
async def test_a_frozen_agents_models_are_placed_again_in_time_and_it_rejoins_when_it_thaws(cluster, start_agent):
    frozen = start_agent(0)
    await cluster.serve(model("iris"))
    await cluster.serve(model("doomed"))
    start_agent(1)

    frozen_at = time.time()
    frozen.process.send_signal(signal.SIGSTOP)
    await cluster.delete("doomed")
    await serves_from(cluster, "iris", 1)
    await cluster.reaches("doomed", "ModelTerminated")
    seconds = (await placements(cluster))[-1].time.ToNanoseconds() / 1e9 - frozen_at
    print(f"placed again {seconds:.1f} s after the freeze")
    assert seconds < PROMISED_SECONDS

    frozen.process.send_signal(signal.SIGCONT)
    frozen.connected(times=2)
    await copies_held(cluster, 1)
    assert list(await cluster.models()) == ["iris"]


@pytest.mark.slow
async def test_a_scheduler_frozen_until_its_agents_hang_up_reloads_nothing(cluster, start_agent):
    agents = [start_agent(replica) for replica in range(3)]
    await cluster.apply(*(model(f"m{number}") for number in range(30)))
    await cluster.all_available()

    cluster.process.suspend()
    await eventually(lambda: all(agent.events("lost the scheduler") for agent in agents), "the agents hang up")
    cluster.process.resume()
    for agent in agents:
        agent.connected(times=2)
    await cluster.all_available()
    assert len(await placements(cluster)) == 30


@pytest.mark.slow
async def test_a_scheduler_frozen_just_long_enough_to_miss_one_ping_reloads_nothing(cluster):
    agents = []
    for replica in range(20):  # One at a time, so that at any moment some agent's ping is about to go out.
        agents.append(await cluster.connect(replica, persistent=True))
        await cluster.serve(model(f"m{replica}"))
        await asyncio.sleep(transport.KEEPALIVE_SECONDS / 20)

    await cluster.apply(model("idle", replicas=0))
    cluster.process.suspend()
    await asyncio.sleep(transport.PING_TIMEOUT_SECONDS + 0.7)
    cluster.process.resume()
    await eventually(lambda: any(agent.hellos > 1 for agent in agents), "an agent that hung up is back")
    await copies_held(cluster, 20)
    assert len(await placements(cluster)) == 20


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.scheduler.port) as proxy:
        yield proxy


async def test_an_agent_whose_link_is_cut_comes_back_with_its_copies(cluster, start_agent, proxy):
    agent = start_agent(0, "--scheduler", proxy.address)
    await cluster.serve(model("iris"))
    for times, cut in enumerate((proxy.cut, proxy.cut_callers_only, proxy.cut), start=2):
        cut()
        agent.connected(times)
        await cluster.reaches("iris", "ModelAvailable", 1)
    assert len(await placements(cluster)) == 1


@pytest.mark.slow
async def test_both_ends_notice_a_link_that_goes_dark_and_no_order_is_lost_in_it(cluster, start_agent, proxy):
    agent = start_agent(0, "--scheduler", proxy.address)
    for name in ("updated", "deleted"):
        await cluster.serve(model(name))

    proxy.go_dark()
    await cluster.apply(model("updated", "/models/second"), model("created"))
    await cluster.delete("deleted")
    await cluster.reaches("created", "ScheduleFailed")
    await cluster.reaches("deleted", "ModelTerminated")
    await eventually(lambda: agent.events("lost the scheduler"), "the agent notices")

    proxy.heal()
    assert (await cluster.rolled_out("updated")).version == 2
    await cluster.rolled_out("created")
    await copies_held(cluster, 2)
