import shutil

import pytest

from roost_agent.artifacts.inventory import ARTIFACT, Inventory
from roost_agent.artifacts.store import Store
from roost_agent.reconciler import Assignment, Content, CopyId
from roost_proto.scheduler_pb2 import Model
from tests.support.waiting import eventually

MIB = 2**20
MONDAY = Content("monday")


def assignment(name, version=1, uri="/iris", ticket=1, content=MONDAY):
    return Assignment(
        CopyId(name, version), ticket, Model(meta={"name": name}, modelSpec={"uri": uri}), sized=True, content=content
    )


async def shelve(store, name, size=MIB):
    artifact = store.staging_folder(CopyId(name, 1)) / ARTIFACT
    artifact.mkdir(parents=True)
    (artifact / "weights").write_bytes(b"x" * size)
    Inventory(MONDAY, []).write(artifact.parent)
    store.publish(assignment(name))
    return await store.shelve(CopyId(name, 1))


def names(store):
    return [copy.name for copy in store.cached()]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, cache_size=5 * MIB // 2)


async def test_the_least_recently_used_artifact_makes_room_and_one_too_large_displaces_none(store, tmp_path):
    for name in ("a", "b"):
        await shelve(store, name)
    assert store.revive(assignment("a"))
    await store.shelve(CopyId("a", 1))
    await shelve(store, "c")
    assert not await shelve(store, "huge", 3 * MIB)
    assert names(store) == ["a", "c"]
    await eventually(lambda: len(list((tmp_path / ".cache").iterdir())) == 2, "the files of b go")


async def test_an_artifact_comes_back_only_for_the_same_version_and_spec(store):
    await shelve(store, "iris")
    assert not store.revive(assignment("iris", version=2))
    assert not store.revive(assignment("iris", uri="/other"))
    assert names(store) == []


@pytest.mark.parametrize("content", [Content("tuesday"), None])
async def test_an_artifact_does_not_stand_in_for_other_or_unnamed_content(store, content):
    await shelve(store, "iris")
    assert not store.revive(assignment("iris", content=content))
    assert list(store.holding(MONDAY.fingerprint)) == []


async def test_an_artifact_that_waits_for_room_comes_back_unnamed_but_only_once(store):
    await shelve(store, "iris")
    store.await_room(CopyId("iris", 1))
    assert store.revive(assignment("iris", content=None))
    await store.shelve(CopyId("iris", 1))
    assert not store.revive(assignment("iris", content=None))


async def test_a_revived_copy_is_recorded_with_its_new_ticket(store):
    await shelve(store, "iris")
    assert store.revive(assignment("iris", ticket=7))
    assert await store.take_stock() == ([assignment("iris", ticket=7)], [])


async def test_a_cache_that_someone_emptied_is_a_miss(store, tmp_path):
    await shelve(store, "iris")
    shutil.rmtree(tmp_path / ".cache")
    assert not store.revive(assignment("iris"))
    assert await shelve(store, "iris")


async def test_the_cache_outlasts_its_agent_within_the_new_bound(store, tmp_path):
    for name in ("a", "b"):
        await shelve(store, name)
    (tmp_path / ".cache/.trash.half").mkdir()
    later = Store(tmp_path, cache_size=3 * MIB // 2)
    await later.take_stock()
    [kept] = names(later)
    assert later.revive(assignment(kept))
    await eventually(lambda: not list((tmp_path / ".cache").iterdir()), "all else goes")
