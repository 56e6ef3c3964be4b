"""The store: a checksummed JSON record for each object, and chunks of what is too large for a record."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import msgspec

from roost_scheduler.core.records import Key, Record
from roost_scheduler.store import schema
from roost_scheduler.store.database import Connection, Database, StoreError
from roost_scheduler.store.lease import Lease

# These two bound how long a call keeps the event loop waiting.
CHUNK_BYTES = 2**20
CHUNKS_PER_DELETE = 8

_PUT_RECORD = """
INSERT INTO records VALUES (?, ?, ?, ?)
ON CONFLICT (kind, name) DO UPDATE SET body = excluded.body, checksum = excluded.checksum
"""
_PUT_CHUNK = """
INSERT INTO chunks VALUES (?, ?, ?, ?)
ON CONFLICT (digest, number) DO UPDATE SET checksum = excluded.checksum, data = excluded.data
"""
_DELETE_CHUNKS = f"""
DELETE FROM chunks WHERE digest = ?
AND number IN (SELECT number FROM chunks WHERE digest = ? ORDER BY number DESC LIMIT {CHUNKS_PER_DELETE})
"""

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


def inspect(database: Database) -> None:
    """Raises if the store cannot be trusted. It changes not a byte, so it comes before any write."""
    with database.reading(), closing(database.connect(read_only=True)) as connection:
        schema.version(database, connection)
        database.check_structure(connection)
        _bodies(connection)


class Store:
    """One scheduler's hold on a database. It begins a new epoch, which makes every earlier holder's writes fail."""

    epoch: int  # How many times a scheduler has taken charge of it.
    era: int
    is_first_use: bool
    token_digest: bytes | None
    _opening: list[Record] | None  # As they were when it took charge, until they are loaded or changed.

    def __init__(self, database: Database, lease: Lease | None = None) -> None:
        self.database, self._lease = database, lease
        with database.reporting(f"write to the store {database.name}"):
            self._connection = database.connect()
            try:
                self._take_charge()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._connection.close()

    def check_lease(self) -> None:
        if self._lease:
            self._lease.check()

    def load(self) -> list[Record]:
        records, self._opening = self._opening, None
        self.check_lease()
        if records is not None:
            return records
        with self.database.reading():
            if self._connection.row("SELECT epoch FROM meta")[0] != self.epoch:
                raise _deposed()
            return self._records()

    def commit(self, writes: Mapping[Key, Record | None]) -> None:
        """All of the writes reach the disk, or none."""
        rows = [(*key, body := _encode(record), _checksum(*key, body)) for key, record in writes.items() if record]
        gone = [key for key, record in writes.items() if record is None]
        self._opening = None
        with self.writing() as connection:
            connection.run_many(_PUT_RECORD, rows)
            connection.run_many("DELETE FROM records WHERE kind = ? AND name = ?", gone)

    def probe(self) -> None:
        """Raises if even the smallest write fails."""
        with self.writing() as connection:
            connection.run("UPDATE meta SET probes = probes + 1")

    def mark_used(self) -> None:
        """Ends `is_first_use`, which holds for a store that was just made or restored, across restarts too."""
        with self.writing() as connection:
            connection.run("UPDATE meta SET used = 1")
        self.is_first_use = False

    def set_token_digest(self, digest: bytes) -> None:
        with self.writing() as connection:
            connection.run("UPDATE meta SET token_digest = ?", digest)
        self.token_digest = digest

    def put_chunk(self, digest: str, index: int, data: bytes) -> None:
        if len(data) > CHUNK_BYTES:
            raise ValueError(f"a chunk holds at most {CHUNK_BYTES} bytes")
        with self.writing() as connection:
            connection.run(_PUT_CHUNK, digest, index, _checksum(digest, index, data), data)

    def read_chunk(self, digest: str, index: int) -> bytes | None:
        with self.database.reading():
            sql = "SELECT data, checksum FROM chunks WHERE digest = ? AND number = ?"
            found = self._connection.rows(sql, digest, index)
            return _checked(digest, index, *found[0]) if found else None

    def list_chunks(self) -> dict[str, list[int]]:
        """The indexes that each digest has, in order."""
        listing: dict[str, list[int]] = {}
        with self.database.reading():
            for digest, index in self._connection.rows("SELECT digest, number FROM chunks ORDER BY digest, number"):
                listing.setdefault(digest, []).append(index)
        return listing

    def delete_chunks(self, digest: str) -> bool:
        """Deletes a few, from the end, and says whether there may be more."""
        with self.writing() as connection:
            return connection.run(_DELETE_CHUNKS, digest, digest) == CHUNKS_PER_DELETE

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is fenced by the epoch. The fence locks its row, so no takeover can come in between."""
        self.check_lease()
        with self.database.reporting("write to the store"), self._connection.transaction():
            if not self._connection.run("UPDATE meta SET epoch = epoch WHERE epoch = ?", self.epoch):
                raise _deposed()
            yield self._connection

    def _take_charge(self) -> None:
        self.check_lease()
        self.database.evict_writers(self._connection)
        with self._connection.transaction():
            self._connection.run("UPDATE meta SET epoch = epoch + 1")
            schema.upgrade(self.database, self._connection)
            with self.database.reading():
                meta = self._connection.row("SELECT epoch, era, used = 0, token_digest FROM meta")
                self.epoch, self.era, self.is_first_use, self.token_digest = meta
                self._opening = self._records()
            self.check_lease()

    def _records(self) -> list[Record]:
        try:
            return list(map(_decode, _bodies(self._connection)))
        except msgspec.DecodeError as error:
            raise ValueError(error) from None


def _bodies(connection: Connection) -> list[bytes]:
    rows = connection.rows("SELECT kind, name, CAST(body AS BLOB), checksum FROM records ORDER BY kind, name")
    return [_checked(*row) for row in rows]


def _checksum(group: str, member: str | int, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(f"{group}/{member}".encode()))


def _checked(group: str, member: str | int, content: bytes, checksum: int) -> bytes:
    if _checksum(group, member, content) != checksum:
        raise ValueError(f"{group} {member!r} fails its checksum")
    return content


def _deposed() -> StoreError:
    return StoreError("another scheduler has taken charge of the store")
