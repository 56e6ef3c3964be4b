"""What outlasts the scheduler's process, and what outlasts its store."""

import itertools
import shutil

import pytest

from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb
from tests.api.cluster import complaint, experiment, model, state_of
from tests.support.scripted import SeldonAgent
from tests.support.waiting import eventually


@pytest.fixture
def cluster(own_cluster):
    return own_cluster


def forget_orders(agents):
    for agent in agents:
        agent.orders.clear()


@pytest.mark.parametrize("ending", ["kill", "terminate"])
async def test_a_restart_keeps_every_object_and_moves_no_copy(cluster, ending):
    agents = [await cluster.connect(0)]
    cluster.agent_class = SeldonAgent
    agents.append(await cluster.connect(1))
    await cluster.apply(*(model(f"m{number}") for number in range(6)))
    await cluster.serve(model("updated"))
    await cluster.serve(model("updated", "/models/second"))
    await cluster.all_available()
    trial = experiment("trial", {"m0": 70, "m1": 30}, default="m0")
    await cluster.apply(trial, pb.ServerNotify(name="declared", expectedReplicas=3), model("waits", server="declared"))
    forget_orders(agents)

    if ending == "terminate":
        cluster.stop()
    await cluster.restart()
    unconfirmed = await cluster.newest("m0")
    assert (state_of(unconfirmed), unconfirmed.state.availableReplicas) == ("ModelProgressing", 0)
    assert "waiting for 2 replicas to reconnect" in unconfirmed.state.reason
    for agent in agents:
        await agent.connect()
        await cluster.hears(agent)

    assert not any(agent.orders for agent in agents)
    assert agents[0].epoch == 2
    assert (await cluster.reaches("waits", "ScheduleFailed")).state.reason == "declared: has no replicas"
    assert (await cluster.servers())["declared"].expectedReplicas == 3
    status = (await cluster.experiments())["trial"]
    assert (status.active, status.experimentDefn) == (True, trial)
    await cluster.control.Rollback(control_pb2.RollbackRequest(model="updated"))
    assert (await cluster.rolled_out("updated")).modelDefn.modelSpec.uri == "/models/first"


async def test_cordons_drains_deletes_and_a_stuck_update_outlast_a_restart(cluster):
    cordoned, drained, absent = agents = [await cluster.connect(replica) for replica in range(3)]
    for name in ("deleted", "stuck"):
        await cluster.serve(model(name, replicas=3, deployment={"minReplicas": 1}))
    await cluster.apply(model("stuck", "/models/second", requirements=["gpu"]))
    await cluster.disconnect(absent)
    await cluster.control.Cordon(cluster.selector(0))
    await cluster.control.Drain(cluster.selector(1)).read()
    await cluster.delete("deleted")

    await cluster.restart()
    for agent in agents:
        await agent.connect()
    admissions = [replica.Admission.Name(replica.admission) for replica in await cluster.replicas()]
    assert admissions == ["Cordoned", "Draining", "Open"]
    await eventually(lambda: not any(agent.versions("deleted") for agent in agents), "the leftovers are unloaded")
    assert state_of(await cluster.newest("deleted")) == "ModelTerminated"
    assert "version 1 keeps serving" in (await cluster.reaches("stuck", "ScheduleFailed")).state.reason
    assert not drained.told("load")[2:] + cordoned.told("load")[2:]


async def test_a_lost_store_causes_no_outage(cluster):
    agents = [await cluster.connect(replica) for replica in range(2)]
    await cluster.serve(model("iris"))
    await cluster.scale("iris", 2)
    await cluster.reaches("iris", "ModelAvailable", 2)
    forget_orders(agents)

    await cluster.lose_store()
    for agent in agents:
        await agent.connect()
    await cluster.reaches("iris", "ModelAvailable", 2)
    await cluster.hears(agents[0])
    assert not any(agent.orders for agent in agents)


async def test_an_old_backup_is_restored_with_no_outage(cluster, tmp_path):
    agents = [await cluster.connect(replica) for replica in range(3)]
    for name in ("same", "updated", "reborn"):
        await cluster.serve(model(name, replicas=2))
    await cluster.delete("reborn")
    backup = await cluster.backup(tmp_path / "backup")
    for definition in (model("updated", "/models/second", replicas=2), model("reborn"), model("new", replicas=2)):
        await cluster.serve(definition)
    forget_orders(agents)

    await cluster.restore(backup)
    for agent in reversed(agents):
        await agent.connect()
    await cluster.all_available()
    await cluster.hears(agents[0])
    newest = {name: status.versions[0] for name, status in (await cluster.models()).items()}
    serving = {name: (version.version, version.state.availableReplicas) for name, version in newest.items()}
    assert serving == {"same": (1, 2), "updated": (2, 2), "reborn": (2, 1), "new": (1, 2)}
    assert not any(agent.orders for agent in agents)
    assert agents[0].epoch == 2


@pytest.mark.parametrize("backed_up", [0, 1])
async def test_a_restore_unloads_no_copy_of_a_model_that_was_scaled_up_since(cluster, tmp_path, backed_up):
    agents = [await cluster.connect(replica) for replica in range(2)]
    await cluster.serve(model("iris", replicas=backed_up))
    backup = await cluster.backup(tmp_path / "backup")
    await cluster.serve(model("iris", replicas=2))

    await cluster.restore(backup)
    for agent in agents:
        await agent.connect()
    await cluster.hears(agents[0])
    assert [agent.versions("iris") for agent in agents] == [[1], [1]]


async def test_a_delete_after_a_restore_holds_against_a_replica_that_returns_later(cluster, tmp_path):
    agent = await cluster.connect()
    await cluster.serve(model("iris"))
    backup = await cluster.backup(tmp_path / "backup")
    await cluster.serve(model("iris", "/models/second"))

    await cluster.restore(backup)
    await cluster.delete("iris")
    await agent.connect()
    await eventually(lambda: not agent.copies, "the copy is unloaded")
    assert state_of(await cluster.newest("iris")) == "ModelTerminated"


async def test_an_apply_that_beats_the_agents_to_a_restored_store_unloads_nothing(cluster, tmp_path):
    backup, agent = await cluster.backup(tmp_path / "backup"), await cluster.connect()
    await cluster.serve(model("iris"))
    await cluster.serve(current := model("iris", "/models/second"))
    agent.failures["/models/second"] = "the bucket is down"

    await cluster.restore(backup)
    await cluster.apply(current)  # As a controller does, the moment that it reconnects.
    await agent.connect()
    await cluster.hears(agent)
    assert agent.versions("iris") == [2]


async def test_a_restore_keeps_the_old_version_of_an_update_that_was_under_way(cluster, tmp_path):
    backup = await cluster.backup(tmp_path / "backup")
    agents = [await cluster.connect(replica) for replica in range(2)]
    await cluster.serve(model("iris", replicas=2))
    agents[1].stalls = {"load"}
    await cluster.apply(model("iris", "/models/second", replicas=2))
    await eventually(lambda: agents[0].versions("iris") == [1, 2], "one copy of version 2 is loaded")

    await cluster.restore(backup)
    for agent in agents:
        await agent.connect()
    await eventually(lambda: agents[1].stalled, "the update goes on")
    assert [agent.versions("iris") for agent in agents] == [[1, 2], [1]]


async def test_a_backup_taken_under_writes_holds_whole_batches_and_all_that_was_acknowledged(cluster, tmp_path):
    acknowledged = []

    async def write():
        for batch in itertools.count():
            await cluster.apply(*(model(f"batch-{batch}-{number}") for number in range(20)))
            acknowledged.append(batch)

    writer = cluster.spawn(write())
    await eventually(lambda: len(acknowledged) > 10, "writes are flowing")
    before = len(acknowledged)
    backup = await cluster.backup(tmp_path / "backup")
    writer.cancel()

    cluster.scheduler.kill()
    shutil.rmtree(cluster.scheduler.state_dir)
    await cluster.restore(backup)
    names = set(await cluster.models())
    assert len(names) >= 20 * before
    assert names == {f"batch-{batch}-{number}" for batch in range(len(names) // 20) for number in range(20)}


async def test_a_restore_is_refused_while_the_scheduler_runs_and_from_a_damaged_file(cluster, tmp_path):
    await cluster.apply(model("iris"))
    backup, folder = await cluster.backup(tmp_path / "backup"), cluster.scheduler.state_dir
    assert "already in use" in complaint("restore", backup, "--state-dir", folder)

    cluster.stop()
    before = (folder / "store.db").read_bytes()
    backup.write_bytes(backup.read_bytes()[:-100])
    assert f"{backup} is damaged" in complaint("restore", backup, "--state-dir", folder)
    assert (folder / "store.db").read_bytes() == before
