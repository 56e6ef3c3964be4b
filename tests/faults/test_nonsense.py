"""An agent that talks nonsense, or does not listen, harms only itself."""

import contextlib

import grpc
import pytest

from roost_common import limits
from roost_proto import link_pb2
from tests.api.cluster import fresh, model, refusal, state_of
from tests.support.scripted import Order, SeldonAgent
from tests.support.waiting import eventually

STATES = ("LOADING", "LOADED", "FAILED", "LOST", "UNLOADED", "UNLOAD_FAILED")


@pytest.fixture
async def bystander(cluster):
    """A model on an honest agent. Both must come through untouched."""
    honest, name = await cluster.connect(persistent=True), fresh("bystander")
    await cluster.serve(model(name, server=cluster.pool))
    yield name
    await cluster.hears(honest)
    assert state_of(await cluster.newest(name)) == "ModelAvailable"
    assert (honest.hellos, len(honest.orders)) == (1, 1)


@pytest.fixture
def rogue(cluster):
    return cluster.new_agent(server=fresh("rogue"), shared=False)


@pytest.mark.parametrize("protocol", ["link", "seldon"])
async def test_reports_of_unknown_models_and_of_others_copies_change_nothing(cluster, bystander, protocol):
    [real] = cluster.agents[0].orders
    if protocol == "seldon":
        cluster.agent_class = SeldonAgent
    rogue = await cluster.connect(server=fresh("rogue"), shared=False)
    rogue.stalls = {"unload"}
    states = STATES if protocol == "link" else ("LOADED", "FAILED", "UNLOADED", "UNLOAD_FAILED")
    copies = [real, real._replace(version=2**32 - 1), Order("load", "../\x1b[2J", 0), Order("load", "", 1)]
    await rogue.report([(copy, state, "nonsense") for copy in copies for state in states])
    await cluster.hears(cluster.agents[0])
    assert list(await cluster.models()) == [bystander]
    assert [event.reason for event in await cluster.events("MODEL", bystander)] == [
        "Applied",
        "Placed",
        "ModelAvailable",
    ]


async def test_a_report_of_no_known_state_ends_only_that_stream(cluster, bystander, rogue):
    await rogue.connect()
    await rogue.send(link_pb2.AgentMessage(reports={"reports": [{"name": bystander, "state": 99}]}))
    assert (await rogue.ended()).code().name == "INVALID_ARGUMENT"


async def test_a_replica_that_claims_more_copies_than_its_memory_holds_gets_no_more(cluster, bystander, rogue):
    rogue.bring(model(fresh("huge"), memoryBytes=limits.MEMORY_BYTES))
    await rogue.connect()
    await cluster.apply(model(name := fresh("small"), server=rogue.server))
    assert "most free 0 B" in (await cluster.reaches(name, "ScheduleFailed")).state.reason


async def test_a_new_replica_cannot_replace_a_users_model_with_a_higher_version(cluster, bystander, rogue):
    rogue.bring(model(bystander, "/models/other"), version=99)
    await rogue.connect()
    await eventually(lambda: not rogue.copies, "the impostor is unloaded")
    assert (await cluster.newest(bystander)).version == 1


async def test_a_huge_version_from_one_agent_does_not_lock_another_out(cluster, rogue):
    name, honest = fresh("iris"), await cluster.connect()
    rogue.bring(model(name), version=2**31 - 2)
    with contextlib.suppress(grpc.aio.AioRpcError):
        await rogue.connect()
    await cluster.serve(model(name, "/models/second", server=cluster.pool))
    await cluster.disconnect(honest)
    await honest.connect()


async def test_what_an_agent_brings_is_held_to_the_limits_of_a_definition(cluster, bystander, rogue):
    notes = {"kubernetesMeta": {"annotations": {"note": "x" * (limits.MESSAGE_BYTES // 2 + 1)}}}
    rogue.bring(model(fresh("bloated"), meta=notes))
    with contextlib.suppress(grpc.aio.AioRpcError):
        await rogue.connect()
    assert bystander in await cluster.models()


async def test_a_flood_of_one_report_does_not_wipe_out_the_history_of_others(cluster, bystander, rogue):
    name = fresh("sticky")
    await rogue.connect()
    await cluster.serve(model(name, server=rogue.server))
    rogue.stalls = {"unload"}
    await cluster.delete(name)
    await eventually(lambda: rogue.stalled, "the unload is sent")
    await rogue.report([(rogue.stalled[0], "UNLOAD_FAILED", "busy")] * (limits.EVENTS + 1))
    await rogue.resume()
    await cluster.reaches(name, "ModelTerminated")
    assert await cluster.events("MODEL", bystander)


async def test_others_are_served_during_a_flood_of_reports(cluster, bystander, rogue):
    await rogue.connect()
    reports = [{"name": f"ghost-{number}", "version": 1, "state": "LOADED"} for number in range(20_000)]
    message = link_pb2.AgentMessage(reports={"reports": reports})

    async def flood():
        for _ in range(1000):
            await rogue.send(message)

    flooding = cluster.spawn(flood())
    for _ in range(3):
        await cluster.hears(cluster.agents[0])
    assert not flooding.done()
    flooding.cancel()


@pytest.mark.slow
async def test_a_hello_with_as_many_copies_as_allowed_cuts_nobody_off_and_one_more_is_refused(cluster, rogue):
    honest = await cluster.connect(persistent=True)
    await rogue.connect()
    await cluster.disconnect(rogue)
    for number in range(limits.COPIES_PER_REPLICA + 1):
        rogue.bring(model(f"stray-{number}"))
    code, message = await refusal(rogue.connect())
    assert (code, message.split()[0]) == ("INVALID_ARGUMENT", "holdings")

    rogue.copies.popitem()
    await rogue.connect()
    await eventually(lambda: not rogue.copies, "the strays are unloaded", patience=120)
    assert honest.hellos == 1
