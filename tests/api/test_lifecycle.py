"""A model's life, with agents of either protocol."""

import asyncio

import pytest

from roost_proto import scheduler_pb2 as pb
from tests.api.cluster import fresh, model, state_of
from tests.support.scripted import MIB
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("either_protocol")


async def test_a_model_is_loaded_once_however_often_it_is_asked_for_and_a_delete_gives_its_memory_back(cluster, iris):
    agent = await cluster.connect()
    request = pb.LoadModelRequest(model=model(iris, memoryBytes=100 * MIB))
    await asyncio.gather(*(cluster.api.LoadModel(request) for _ in range(5)))
    assert (await cluster.reaches(iris, "ModelAvailable", 1)).serverName == cluster.pool
    assert (await cluster.replicas())[0].availableMemoryBytes == agent.memory - 100 * MIB

    await cluster.api.UnloadModel(pb.UnloadModelRequest(model={"name": iris}))
    await cluster.reaches(iris, "ModelTerminated")
    assert [order.verb for order in agent.orders] == ["load", "unload"]
    assert (await cluster.replicas())[0].availableMemoryBytes == agent.memory


@pytest.mark.parametrize("trouble", ["ModelFailed", "ScheduleFailed"])
async def test_a_model_in_trouble_forgets_a_replica_that_left_and_its_delete_ends(cluster, iris, trouble):
    agent = await cluster.connect()
    agent.failures["/models/bad"] = "bad magic number"
    await cluster.apply(model(iris, "/models/bad", replicas=1 if trouble == "ModelFailed" else 2))
    await cluster.reaches(iris, trouble)

    await cluster.disconnect(agent)
    waiting = await cluster.reaches(iris, "ScheduleFailed")
    assert (waiting.serverName, dict(waiting.modelReplicaState)) == ("", {})
    await cluster.delete(iris)
    ended = await cluster.newest(iris)
    assert (state_of(ended), ended.serverName) == ("ModelTerminated", "")


@pytest.mark.parametrize("first", ["delete", "disconnect"])
async def test_subscribers_see_a_loading_model_end_when_it_is_deleted_as_its_server_goes(cluster, iris, first):
    seen, agent = cluster.subscribe(), await cluster.connect()
    agent.stalls = {"load", "unload"}
    await cluster.apply(pb.ServerNotify(name=cluster.pool, expectedReplicas=1), model(iris))
    await eventually(lambda: agent.stalled and iris in seen, "the load is under way")

    steps = [cluster.delete(iris), cluster.disconnect(agent), cluster.delete(cluster.pool, kind="SERVER")]
    for step in steps if first == "delete" else steps[1:] + steps[:1]:
        await step
    await eventually(lambda: state_of(seen[iris]) == "ModelTerminated", "the subscriber sees the end")


async def test_a_declared_server_is_refused_for_having_no_replicas_until_one_arrives(cluster, iris):
    await cluster.api.ServerNotify(pb.ServerNotifyRequest(servers=[{"name": cluster.pool, "expectedReplicas": 1}]))
    await cluster.apply(model(iris, requirements=["sklearn"]))
    assert (await cluster.reaches(iris, "ScheduleFailed")).state.reason == f"{cluster.pool}: has no replicas"
    await cluster.connect()
    await cluster.reaches(iris, "ModelAvailable", 1)


async def test_a_private_server_takes_only_the_models_that_name_it(cluster, iris):
    agent, pinned = await cluster.connect(shared=False), fresh("pinned")
    await cluster.apply(model(iris), model(pinned, server=cluster.pool))
    await cluster.reaches(pinned, "ModelAvailable")
    assert "private" in (await cluster.reaches(iris, "ScheduleFailed")).state.reason
    assert not agent.told("load", iris)


async def test_a_burst_books_no_more_than_there_is_and_freed_memory_goes_to_those_who_wait(cluster):
    agent = await cluster.connect(memory=50 * MIB)
    agent.stalls = {"load"}
    requests = [pb.LoadModelRequest(model=model(fresh("burst"), memoryBytes=10 * MIB)) for _ in range(10)]
    await asyncio.gather(*map(cluster.api.LoadModel, requests))
    states = sorted(state_of(status.versions[0]) for status in (await cluster.models()).values())
    assert states == ["ModelProgressing"] * 5 + ["ScheduleFailed"] * 5

    await agent.resume()
    await eventually(lambda: len(agent.copies) == 5, "five are loaded")
    await cluster.delete(*(name for name, _ in agent.copies))
    await cluster.all_available()
    assert len(agent.copies) == 5


async def test_a_lost_copy_is_replaced_and_the_other_is_left_alone(cluster, iris):
    lost, survivor = await cluster.connect(0), await cluster.connect(1)
    await cluster.serve(model(iris, replicas=2))
    spare = await cluster.connect(2)
    await cluster.disconnect(lost)
    await cluster.reaches(iris, "ModelAvailable", 2)
    assert spare.versions(iris) == [1]
    assert len(survivor.orders) == 1


async def test_a_failed_load_gives_the_agents_error_and_is_tried_on_a_replica_that_joins(cluster, iris):
    (await cluster.connect(0)).failures["/models/first"] = "bad magic number"
    await cluster.apply(model(iris))
    assert f"{cluster.pool}/0: bad magic number" in (await cluster.reaches(iris, "ModelFailed")).state.reason
    await cluster.connect(1)
    assert list((await cluster.reaches(iris, "ModelAvailable", 1)).modelReplicaState) == [1]


async def test_a_failed_load_is_retried_where_it_failed(cluster, iris):
    agent = await cluster.connect()
    agent.failures["/models/first"] = "the bucket is busy"
    await cluster.apply(model(iris))
    await cluster.reaches(iris, "ModelFailed")
    agent.failures.clear()
    assert (await cluster.reaches(iris, "ModelAvailable")).state.reason == ""


async def test_a_model_serves_from_its_minimum_and_the_rest_follows(cluster, iris):
    await cluster.connect(0)
    await cluster.apply(model(iris, replicas=2, deployment={"minReplicas": 1}))
    assert "1 of 2 copies" in (await cluster.reaches(iris, "ModelAvailable", 1)).state.reason
    await cluster.connect(1)
    await cluster.reaches(iris, "ModelAvailable", 2)


async def test_the_old_version_serves_through_a_broken_update_and_a_slow_one(cluster, iris):
    agent = await cluster.connect()
    agent.failures["/models/bad"] = "bad magic number"
    await cluster.serve(model(iris))
    await cluster.apply(model(iris, "/models/bad"))
    assert "version 1 keeps serving" in (await cluster.reaches(iris, "ModelFailed")).state.reason

    agent.stalls = {"load"}
    await cluster.apply(model(iris, "/models/third"))
    await eventually(lambda: any(order.version == 3 for order in agent.stalled), "version 3 is loading")
    status = (await cluster.models(iris))[iris]
    assert {each.version: each.trafficPercent for each in status.versions if each.trafficPercent} == {1: 100}
    assert agent.versions(iris) == [1]

    await agent.resume()
    await cluster.rolled_out(iris)
    assert agent.versions(iris) == [3]


async def test_a_leaving_agent_is_let_go_only_once_its_models_serve_elsewhere(cluster, iris):
    old = await cluster.connect(0)
    await cluster.serve(model(iris))
    new = await cluster.connect(1)
    new.stalls = {"load"}
    leaving = cluster.spawn(old.leave())
    await eventually(lambda: new.stalled, "the replacement is loading")
    await cluster.reaches(iris, "ModelAvailable", 1)
    assert not leaving.done()
    assert not old.told("unload")

    await new.resume()
    await eventually(leaving.done, "the agent is let go")
    leaving.result()


async def test_a_leaving_agent_is_let_go_at_once_if_nothing_can_move_and_comes_back_open(cluster, iris):
    agent = await cluster.connect()
    await cluster.serve(model(iris))
    await agent.leave()
    await cluster.disconnect(agent)
    await agent.connect()
    await cluster.serve(model(fresh("next")))
    assert not agent.told("unload")


async def test_a_name_that_is_deleted_and_made_again_gets_a_higher_version(cluster, iris):
    agent = await cluster.connect()
    await cluster.serve(model(iris))
    agent.stalls = {"unload"}
    await cluster.delete(iris)
    await cluster.apply(model(iris))
    assert (await cluster.reaches(iris, "ModelAvailable")).version == 2
    await agent.resume()
    await cluster.rolled_out(iris)
    assert agent.versions(iris) == [2]


async def test_late_and_repeated_reports_revive_and_damage_nothing(cluster, iris):
    agent, kept = await cluster.connect(), fresh("kept")
    await cluster.serve(model(iris))
    await cluster.serve(model(kept))
    await cluster.delete(iris)
    await cluster.reaches(iris, "ModelTerminated")

    deleted_load, kept_load = agent.told("load")
    stale = kept_load._replace(ticket=deleted_load.ticket)
    await agent.report([(deleted_load, "LOADED", ""), (kept_load, "LOADED", ""), (stale, "FAILED", "late")])
    await cluster.hears(agent)
    assert state_of(await cluster.newest(iris)) == "ModelTerminated"
    assert state_of(await cluster.newest(kept)) == "ModelAvailable"
    assert len(agent.told("load")) == 2


async def test_an_unload_that_fails_is_retried_and_says_why(cluster, iris):
    agent = await cluster.connect()
    await cluster.serve(model(iris))
    agent.stalls = {"unload"}
    await cluster.delete(iris)
    await eventually(lambda: agent.stalled, "the unload is sent")
    await agent.report([(agent.stalled.pop(), "UNLOAD_FAILED", "the file is busy")])
    await eventually(lambda: agent.stalled, "the unload is sent again")
    assert "the file is busy" in (await cluster.newest(iris)).state.reason
    await agent.resume()
    await cluster.reaches(iris, "ModelTerminated")


async def test_the_newest_agent_of_a_replica_displaces_the_older(cluster, iris):
    older = await cluster.connect()
    await cluster.serve(model(iris))
    newer = await cluster.connect()
    error = await older.ended()
    assert (error.code().name, error.details()) == ("ABORTED", f"another agent has connected as {cluster.pool}/0")
    await eventually(lambda: newer.versions(iris), "the newer agent loads it")
    await cluster.reaches(iris, "ModelAvailable", 1)
    assert [replica.httpPort for replica in await cluster.replicas()] == [newer.serial]


async def test_a_new_replicas_models_are_adopted_and_a_known_replicas_strays_are_unloaded(cluster, iris):
    agent, stray = cluster.new_agent(), fresh("stray")
    agent.bring(model(iris), version=7)
    await agent.connect()
    assert (await cluster.reaches(iris, "ModelAvailable", 1)).version == 7

    await cluster.disconnect(agent)
    agent.bring(model(stray))
    await agent.connect()
    await eventually(lambda: not agent.versions(stray), "the stray is unloaded")
    assert list(await cluster.models()) == [iris]
    assert agent.versions(iris) == [7]
