"""A store in one SQLite file, which belongs to one scheduler."""

import sqlite3
from contextlib import closing
from pathlib import Path

from roost_scheduler.store import schema
from roost_scheduler.store.database import Connection, Database

FILE_NAME = "store.db"
_PASSING = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_FULL)


class SqliteFile(Database):
    errors = damage = (sqlite3.Error, OSError)

    def __init__(self, path: Path, shown_as: Path | None = None) -> None:
        self.path, self.name = path, str(shown_as or path)

    @property
    def companions(self) -> list[Path]:
        """SQLite's log and its index, which belong to one database file and would corrupt any other."""
        return [self.path.with_name(f"{self.path.name}-{suffix}") for suffix in ("wal", "shm")]

    def may_pass(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING  # The low byte is the primary code.

    def connect(self, *, read_only: bool = False) -> Connection:
        if read_only:
            return Connection(open_raw(f"{self.path.absolute().as_uri()}?mode=ro").cursor())
        raw = open_raw(self.path.absolute().as_uri())
        raw.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304;")
        return Connection(raw.cursor())

    def create_if_missing(self) -> None:
        if self.path.exists():
            return
        draft = self.path.with_suffix(".new")
        with self.reporting(f"create the store {self.name}"):
            draft.unlink(missing_ok=True)
            draft.touch(mode=0o600)
            with closing(Connection(open_raw(draft.absolute().as_uri()).cursor())) as connection:
                connection.rows("PRAGMA journal_mode = MEMORY")
                with connection.transaction():
                    schema.create(connection)
            self.replace_with(draft)

    def replace_with(self, draft: Path) -> None:
        for leftover in self.companions:
            leftover.unlink(missing_ok=True)
        draft.replace(self.path)

    def check_structure(self, connection: Connection) -> None:
        (verdict,) = connection.row("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise ValueError(" ".join(verdict.split()))

    def evict_writers(self, connection: Connection) -> None:
        """There are none: the claim on the state folder keeps every other scheduler out."""


def open_raw(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
