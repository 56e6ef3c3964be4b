import shutil

import pytest

from roost_agent.artifacts.store import ARTIFACT, Store
from roost_agent.reconciler import Assignment, CopyId
from roost_proto.scheduler_pb2 import Model
from tests.support.waiting import eventually

MIB = 2**20


def assignment(name, version=1, uri="/iris", ticket=1):
    return Assignment(CopyId(name, version), ticket, Model(meta={"name": name}, modelSpec={"uri": uri}))


async def shelve(store, name, size=MIB):
    artifact = store.staging_folder(CopyId(name, 1)) / ARTIFACT
    artifact.mkdir(parents=True)
    (artifact / "weights").write_bytes(b"x" * size)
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


async def test_a_revived_copy_is_recorded_with_its_new_ticket(store):
    await shelve(store, "iris")
    assert store.revive(assignment("iris", ticket=7))
    assert store.take_stock() == ([assignment("iris", ticket=7)], [])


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
    await later.cache.take_stock()
    [kept] = names(later)
    assert later.revive(assignment(kept))
    await eventually(lambda: not list((tmp_path / ".cache").iterdir()), "all else goes")
