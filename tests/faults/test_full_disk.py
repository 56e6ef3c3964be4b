"""A scheduler that cannot write."""

import asyncio

import grpc
import pytest

from tests.api.cluster import model, refusal
from tests.faults.disks import full_disk
from tests.support.waiting import eventually


async def test_writes_are_refused_while_the_disk_is_full_and_nothing_is_lost_or_reloaded(cluster):
    agents = [await cluster.connect(replica, persistent=True) for replica in range(2)]
    await cluster.serve(model("iris"))

    with full_disk(cluster.scheduler):
        for write in (cluster.apply(model("refused")), cluster.delete("iris"), cluster.scale("iris", 2)):
            code, message = await refusal(write)
            assert code == "UNAVAILABLE"
            assert "cannot write to the store" in message
            await cluster.reaches("iris", "ModelAvailable", 1)

    await cluster.serve(model("accepted"))
    await cluster.restart()
    await cluster.all_available()
    assert list(await cluster.models()) == ["accepted", "iris"]
    assert [order.verb for agent in agents for order in agent.orders] == ["load", "load"]


async def test_a_replica_that_joins_while_the_disk_is_full_does_not_keep_the_others_out(cluster):
    settled = await cluster.connect(0, persistent=True)
    await cluster.serve(model("iris"))

    with full_disk(cluster.scheduler):
        joining = cluster.spawn(cluster.connect(1, persistent=True))
        await asyncio.sleep(2)  # The newcomer tries about fifteen times.
        await cluster.reaches("iris", "ModelAvailable", 1)
        hellos = settled.hellos
    await joining
    assert hellos <= 4, "each try of the newcomer cut the settled agent off"


@pytest.mark.slow
async def test_a_replica_that_dies_while_the_disk_is_full_fails_over_once_there_is_room(cluster):
    lost = await cluster.connect(0)
    await cluster.serve(model("iris"))
    spare = await cluster.connect(1, persistent=True)

    with full_disk(cluster.scheduler):
        await lost.disconnect()
        await eventually(lambda: spare.hellos > 1 or spare.copies, "the scheduler reacts")
    await eventually(lambda: spare.copies, "the model fails over")
    await cluster.reaches("iris", "ModelAvailable", 1)


async def test_a_backup_can_be_taken_from_a_full_disk(cluster, tmp_path):
    await cluster.apply(model("iris"))
    with full_disk(cluster.scheduler):
        with pytest.raises(grpc.aio.AioRpcError):
            await cluster.apply(model("refused"))
        backup = (await cluster.backup(tmp_path / "backup")).read_bytes()
    assert b"iris" in backup
    assert b"refused" not in backup
