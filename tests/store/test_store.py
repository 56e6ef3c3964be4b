"""The same store on both databases."""

import random
from contextlib import closing

import pytest

from roost_scheduler.core.records import GatewayRecord
from roost_scheduler.store import backups, schema
from roost_scheduler.store.database import StoreError, UnusableStoreError
from roost_scheduler.store.lease import Candidate
from roost_scheduler.store.sqlite import SqliteFile
from roost_scheduler.store.store import CHUNK_BYTES, CHUNKS_PER_DELETE, Store, inspect
from tests.support.waiting import until


def writes(*names):
    return {("gateway", name): GatewayRecord(name) for name in names}


def names(store):
    return [record.name for record in store.load()]


def back_up(database, path):
    with backups.snapshot(database) as content:
        path.write_bytes(content.read())
    return path


def restore(backup, database, folder):
    """Returns the store that was replaced."""
    if isinstance(database, SqliteFile):
        return backups.restore_to_folder(backup, database.path.parent) / "store.db"
    return backups.restore_to_database(backup, database, folder)


def test_the_next_holder_finds_what_was_committed(database, store, closes):
    store.commit(writes("gone", "kept", "ünïcode ?%s'"))
    store.commit({("gateway", "gone"): None, ("gateway", "kept"): GatewayRecord("changed")})
    successor = closes(Store(database))
    assert names(successor) == ["changed", "ünïcode ?%s'"]
    assert (store.epoch, successor.epoch) == (1, 2)


def test_a_write_that_fails_halfway_leaves_nothing(store):
    def fail_halfway():
        with store.writing() as connection:
            connection.run("DELETE FROM records")
            connection.run("DELETE FROM nowhere")

    store.commit(writes("kept"))
    with pytest.raises(StoreError, match="cannot write to the store"):
        fail_halfway()
    store.commit(writes("later"))
    assert names(store) == ["kept", "later"]


def test_an_earlier_holder_can_neither_write_nor_start_over(database, store, closes):
    store.commit(writes("kept"))
    store.put_chunk("digest", 0, b"kept")
    successor = closes(Store(database))
    attempts = [
        lambda: store.commit(writes("late")),
        lambda: store.put_chunk("digest", 1, b"late"),
        lambda: store.delete_chunks("digest"),
        lambda: store.set_token_digest(b"late"),
        store.load,
    ]
    for attempt in attempts:
        with pytest.raises(StoreError, match="another scheduler has taken charge"):
            attempt()
    assert names(closes(Store(database))) == ["kept"]
    assert successor.list_chunks() == {"digest": [0]}


def test_a_first_use_lasts_until_it_is_marked_over(database, store, closes):
    store.probe()
    successor = closes(Store(database))
    assert successor.is_first_use
    successor.mark_used()
    assert not closes(Store(database)).is_first_use


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        ("UPDATE records SET name = 'other'", "is damaged.*fails its checksum"),
        ("DROP TABLE records", "is damaged"),
        ("UPDATE meta SET schema_version = schema_version + 1", "newer Roost"),
    ],
)
def test_a_store_that_cannot_be_trusted_is_refused_and_left_alone(database, store, closes, harm, complaint):
    store.commit(writes("victim"))
    connection = closes(database.connect())
    connection.run(harm)
    before = connection.rows("SELECT * FROM meta")
    for opening in (inspect, Store):
        with pytest.raises(UnusableStoreError, match=complaint):
            opening(database)
    assert connection.rows("SELECT * FROM meta") == before


@pytest.fixture
def first_format(blank, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        blank.create_if_missing()
    with closing(blank.connect()) as connection:
        body = b'{"type":"GatewayRecord","name":"old"}'
        connection.run("INSERT INTO records VALUES ('gateway', 'old', ?, 528079518)", body)
    return blank


def test_an_older_store_is_migrated(first_format, closes):
    inspect(first_format)
    store = closes(Store(first_format))
    store.put_chunk("digest", 0, b"new")
    assert names(store) == ["old"]
    assert schema.version(first_format, closes(first_format.connect())) == len(schema.MIGRATIONS)


def test_a_migration_that_fails_leaves_the_older_store(first_format, closes, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, ("DROP TABLE nowhere",)))
    with pytest.raises(StoreError, match="nowhere"):
        Store(first_format)
    assert closes(first_format.connect()).rows("SELECT * FROM meta") == [(1, 0, 1, 0)]


def test_chunks_are_put_read_listed_and_deleted_a_few_at_a_time(store):
    content = random.Random(0).randbytes(CHUNK_BYTES)
    for index in range(CHUNKS_PER_DELETE + 1):
        store.put_chunk("many", index, b"")
    for data in (b"a first try", content):
        store.put_chunk("large", 0, data)
    with pytest.raises(ValueError, match="at most"):
        store.put_chunk("large", 1, content + b"!")
    assert [store.read_chunk("large", 0), store.read_chunk("large", 1), store.read_chunk("many", 0)] == [
        content,
        None,
        b"",
    ]

    assert store.delete_chunks("many")
    assert store.list_chunks() == {"large": [0], "many": [0]}
    assert not store.delete_chunks("many")
    assert store.list_chunks() == {"large": [0]}


def test_a_damaged_chunk_is_neither_read_nor_restored(database, store, tmp_path):
    store.put_chunk("digest", 0, b"right")
    with store.writing() as connection:
        connection.run("UPDATE chunks SET data = ?", b"wrong")
    with pytest.raises(StoreError, match="fails its checksum"):
        store.read_chunk("digest", 0)
    with pytest.raises(StoreError, match="backup is damaged"):
        backups.restore_to_folder(back_up(database, tmp_path / "backup"), tmp_path / "elsewhere")


@pytest.mark.parametrize("chunks", [0, 2])
def test_a_backup_moves_to_a_state_folder_and_back(database, store, closes, tmp_path, chunks):
    store.commit(writes("backed-up"))
    store.set_token_digest(b"the token's digest")
    for index in range(chunks):
        store.put_chunk("digest", index, bytes([index]) * CHUNK_BYTES)
    backup = back_up(database, tmp_path / "out")
    assert b"the token's digest" not in backup.read_bytes()
    store.commit(writes("later"))
    store.put_chunk("later", 0, b"")
    store.mark_used()
    store.close()

    backups.restore_to_folder(backup, tmp_path / "folder")
    replaced = restore(back_up(SqliteFile(tmp_path / "folder/store.db"), tmp_path / "back"), database, tmp_path)
    restored = closes(Store(database))
    assert names(restored) == ["backed-up"]
    assert restored.list_chunks() == ({"digest": [0, 1]} if chunks else {})
    assert all(restored.read_chunk("digest", index) == bytes([index]) * CHUNK_BYTES for index in range(chunks))
    assert restored.is_first_use
    assert restored.era > store.era
    assert restored.epoch > store.epoch
    assert names(closes(Store(SqliteFile(replaced)))) == ["backed-up", "later"]


def test_a_lease_has_one_holder_until_it_is_given_up(database, closes):
    first, second = closes(Candidate(database, "first")), closes(Candidate(database, "second"))
    lease = closes(first.try_to_lead())
    store = closes(Store(database, lease))
    assert (second.try_to_lead(), second.leader) == (None, "first")

    lease.close()
    closes(until(second.try_to_lead, "the second leads")).check()
    with pytest.raises(StoreError, match="given up"):
        store.commit(writes("late"))


def test_a_holder_that_hangs_knows_that_it_has_lost_the_lease_before_another_has_it(database, closes):
    hung = closes(closes(Candidate(database, "hung", hang=0)).try_to_lead())
    closes(until(closes(Candidate(database, "other")).try_to_lead, "the other leads"))
    with pytest.raises(StoreError, match="the scheduler hung"):
        hung.check()
