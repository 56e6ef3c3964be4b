import pytest

from roost_agent.artifacts.inventory import ARTIFACT, Inventory
from roost_agent.artifacts.store import Store
from roost_agent.reconciler import Assignment, Content, CopyId
from roost_common.errors import RoostError
from roost_proto.scheduler_pb2 import Model


def publish(store, name):
    assignment = Assignment(CopyId(name, 1), 9, Model(meta={"name": name}))
    (store.staging_folder(assignment.copy) / ARTIFACT).mkdir(parents=True)
    Inventory(Content("bytes"), []).write(store.staging_folder(assignment.copy))
    store.publish(assignment)
    return assignment


async def test_taking_stock_tells_whole_from_damaged_and_removes_only_what_was_half_written(tmp_path):
    store = Store(tmp_path)
    whole, damaged = publish(store, "whole"), publish(store, "damaged")
    (tmp_path / "damaged_1/.assignment").write_bytes(b"\xff")
    store.staging_folder(CopyId("half", 1)).mkdir()
    (tmp_path / "mine_1").mkdir()

    assert await store.take_stock() == ([whole], [damaged.copy])
    await store.remove(CopyId("mine", 1))
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["damaged_1", "mine_1", "whole_1"]


@pytest.mark.parametrize("name", ["../escaped", "/escaped", ""])
async def test_no_name_leads_outside_the_folder(tmp_path, name):
    store = Store(tmp_path / "models")
    with pytest.raises(RoostError, match="the model's name"):
        store.staging_folder(CopyId(name, 1))
    with pytest.raises(RoostError, match="the model's name"):
        await store.remove(CopyId(name, 1))
