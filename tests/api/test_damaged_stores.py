"""A store that cannot be trusted stops the scheduler with one line, and is left byte for byte."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from tests.api.cluster import Cluster, complaint, model
from tests.support.processes import SchedulerProcess, free_port


@pytest.fixture(scope="module")
def healthy_store(tmp_path_factory):
    async def fill(scheduler):
        cluster = Cluster(scheduler)
        await cluster.apply(model("victim"), *(model(f"m{number}") for number in range(200)))
        await cluster.close()
        cluster.stop()

    with SchedulerProcess(tmp_path_factory.mktemp("healthy")) as scheduler:
        asyncio.run(fill(scheduler))
    return (scheduler.state_dir / "store.db").read_bytes()


DAMAGE = {
    "garbage": lambda store: random.Random(1).randbytes(len(store)),
    "truncated": lambda store: store[: len(store) // 2],
    "empty": lambda store: b"",
    "a byte of a record": lambda store: store.replace(b'"victim"', b'"victin"'),
    "a byte of a record's key": lambda store: store.replace(b"modelvictim", b"modelvictin"),
}


def refusal_to_start(store):
    before = store.read_bytes()
    line = complaint("scheduler", "--listen", f"127.0.0.1:{free_port()}", "--state-dir", store.parent)
    assert store.read_bytes() == before
    assert str(store) in line
    return line


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_refused(healthy_store, tmp_path, damage):
    store = tmp_path / "store.db"
    store.write_bytes(DAMAGE[damage](healthy_store))
    assert store.read_bytes() != healthy_store
    assert "is damaged" in refusal_to_start(store)


def test_a_store_from_a_newer_roost_is_refused(healthy_store, tmp_path):
    store = tmp_path / "store.db"
    store.write_bytes(healthy_store)
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE meta SET schema_version = schema_version + 1")
    assert "newer Roost" in refusal_to_start(store)
