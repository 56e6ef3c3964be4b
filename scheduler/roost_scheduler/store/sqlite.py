"""The store: one SQLite file that holds a checksummed JSON record for each object."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from roost_common.errors import RoostError
from roost_scheduler.core.records import FIRST_ERA, Key, Record

FILE_NAME = "store.db"
SCHEMA_VERSION = 1

_SCHEMA = f"""
CREATE TABLE meta (
    schema_version INTEGER NOT NULL, epoch INTEGER NOT NULL, era INTEGER NOT NULL, used INTEGER NOT NULL
);
CREATE TABLE records (
    kind TEXT NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (kind, name)
) WITHOUT ROWID;
INSERT INTO meta VALUES ({SCHEMA_VERSION}, 0, {FIRST_ERA}, 0);
"""
_UPSERT = """
INSERT INTO records VALUES (?, ?, ?, ?)
ON CONFLICT (kind, name) DO UPDATE SET body = excluded.body, checksum = excluded.checksum
"""

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


class StoreError(RoostError):
    pass


class Contents(NamedTuple):
    epoch: int  # How many times a scheduler has taken charge of it.
    era: int
    used: bool  # False until the first scheduler has opened it since it was made or restored.
    records: list[Record]


class Store:
    def __init__(self, folder: Path) -> None:
        """Checks the whole file before it changes a byte."""
        self.path = folder / FILE_NAME
        if not self.path.exists():
            _create(self.path)
        self._opening: Contents | None = read(self.path)
        self.epoch, self.era, self.is_first_use = self._opening.epoch + 1, self._opening.era, not self._opening.used
        with _reporting(f"cannot write to the store {self.path}"):
            self._connection = sqlite3.connect(self.path)
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304;"
            )
            with self._connection:
                self._connection.execute("UPDATE meta SET epoch = ?, used = 1", (self.epoch,))

    def load(self) -> list[Record]:
        contents, self._opening = self._opening or read(self.path), None
        return contents.records

    def commit(self, writes: Mapping[Key, Record | None]) -> None:
        """All of the writes reach the disk, or none."""
        rows = [(*key, body := _encode(record), _checksum(*key, body)) for key, record in writes.items() if record]
        with self._writing():
            self._connection.executemany(_UPSERT, rows)
            if len(rows) < len(writes):
                gone = [key for key, record in writes.items() if record is None]
                self._connection.executemany("DELETE FROM records WHERE kind = ? AND name = ?", gone)

    def probe(self) -> None:
        """Raises if even the smallest write fails."""
        with self._writing():
            self._connection.execute("UPDATE meta SET used = used + 1")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._opening = None
        try:
            with self._connection:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"cannot write to the store: {error}") from None

    def close(self) -> None:
        self._connection.close()


def read(path: Path, shown_as: Path | None = None) -> Contents:
    shown = shown_as or path
    with _reporting(f"{shown} is damaged, or is not a Roost store"), closing(read_only(path)) as connection:
        (version,) = connection.execute("SELECT max(schema_version) FROM meta").fetchone()
        if isinstance(version, int) and version > SCHEMA_VERSION:
            raise StoreError(
                f"{shown} was written by a newer Roost (format {version}; this one reads {SCHEMA_VERSION}): "
                "upgrade Roost. The file was left as it is"
            )
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok" or version != SCHEMA_VERSION:
            raise ValueError(" ".join(verdict.split()) if verdict != "ok" else "it has no format version")
        epoch, era, used = connection.execute("SELECT epoch, era, used FROM meta").fetchone()
        rows = connection.execute("SELECT kind, name, CAST(body AS BLOB), checksum FROM records")
        return Contents(epoch, era, bool(used), [_checked(*row) for row in rows])


def read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _checksum(kind: str, name: str, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(f"{kind}/{name}".encode()))


def _checked(kind: str, name: str, body: bytes, checksum: int) -> Record:
    if _checksum(kind, name, body) != checksum:
        raise ValueError(f"the record of {kind} {name!r} fails its checksum")
    record: Record = _decode(body)
    return record


def _create(path: Path) -> None:
    """The file appears whole or not at all, so an empty one can only be damage."""
    draft = path.with_suffix(".new")
    with _reporting(f"cannot create the store {path}"):
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(f"PRAGMA journal_mode = MEMORY; {_SCHEMA}")
        for leftover in companions(path):
            leftover.unlink(missing_ok=True)
        draft.rename(path)


def companions(path: Path) -> list[Path]:
    """SQLite's log and its index, which belong to one database file and would corrupt any other."""
    return [path.with_name(f"{path.name}-{suffix}") for suffix in ("wal", "shm")]


@contextmanager
def _reporting(problem: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, ValueError, TypeError, msgspec.DecodeError) as error:
        raise StoreError(f"{problem} ({error}). The file was left as it is") from None
