"""A store in PostgreSQL, which several schedulers can share."""

import logging
import re
import time
from contextlib import closing
from functools import cache
from typing import Any

from roost_scheduler.store import schema
from roost_scheduler.store.database import Connection, Database, StoreError

try:
    import psycopg
except ImportError:
    raise StoreError("--database needs PostgreSQL's driver: pip install 'roost[postgres]'") from None

SILENCE_SECONDS = 5.0

# With a stray '@', '/' or '?', part of a password would be taken for a host or a database, and shown in errors.
_URL = re.compile(r"postgres(ql)?://([^@/?]*@)?[^@]*")
_DEFAULTS: dict[str, Any] = {"connect_timeout": 3, "target_session_attrs": "read-write", "application_name": "roost"}
_CREATION_LOCK = int.from_bytes(b"roost")
_COMMIT_DURABLY = (
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
# Every write begins with an update of `meta`.
_EVICT_WRITERS = """
SELECT pg_terminate_backend(pid) FROM pg_locks
WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
AND relation = to_regclass('meta') AND mode = 'RowExclusiveLock' AND pid <> pg_backend_pid()
"""

logging.getLogger("psycopg").addHandler(logging.NullHandler())  # It warns of errors that it also raises.


class Postgres(Database):
    errors = (psycopg.Error,)
    damage = (
        psycopg.errors.UndefinedTable,
        psycopg.errors.UndefinedColumn,
        psycopg.errors.DataCorrupted,
        psycopg.errors.IndexCorrupted,
    )

    def __init__(self, url: str, silence: float = SILENCE_SECONDS) -> None:
        """A connection is given up when the database leaves it without an answer for `silence` seconds."""
        given = _parse(url)
        self._conninfo = psycopg.conninfo.make_conninfo(**_DEFAULTS | given | {"client_encoding": "utf8"})
        self._silence = silence
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def connect(self, *, read_only: bool = False) -> Connection:
        with self.reporting(f"reach the database {self.name}"):
            raw = _Impatient.connect(self._conninfo, autocommit=True)
            raw.silence = self._silence
            mode = "REPEATABLE READ READ ONLY" if read_only else "READ COMMITTED"
            raw.execute(f"SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {mode}; {_COMMIT_DURABLY}")
        return Connection(raw.cursor(binary=True), _translate)

    def create_if_missing(self) -> None:
        creating = self.reporting(f"create the store in {self.name}")
        with creating, closing(self.connect()) as connection, connection.transaction():
            connection.run("SELECT pg_advisory_xact_lock(?)", _CREATION_LOCK)
            # Not `to_regclass`, whose cache may be older than the lock.
            if not connection.rows("SELECT 1 FROM pg_class WHERE relname = 'meta' AND pg_table_is_visible(oid)"):
                schema.create(connection)

    def check_structure(self, connection: Connection) -> None:
        """The server checks each page as it reads it."""

    def evict_writers(self, connection: Connection) -> None:
        connection.run(_EVICT_WRITERS)

    def cause(self, error: Exception) -> str:
        """The first line, without the address that libpq repeats."""
        return " ".join(str(error).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").split())


class _Impatient(psycopg.Connection[Any]):
    """A timeout on the server cannot help when the server or the network is what has gone silent."""

    silence = SILENCE_SECONDS

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._until_silence(gen), *args, **kwargs)

    def _until_silence(self, exchange: Any) -> Any:
        """psycopg resumes an exchange when its socket is ready, and ten times a second when it is not."""
        heard_at = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > self.silence:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"the database has not answered for {self.silence:g} s")
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value


@cache
def _translate(sql: str) -> str:
    return sql.replace("?", "%s").replace("BLOB", "BYTEA").replace(" WITHOUT ROWID", "")


def _parse(url: str) -> dict[str, Any]:
    """libpq's own complaints quote the URL."""
    problem = StoreError(
        "--database is not a PostgreSQL URL: write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
        "with %40, %2F, %3F and %25 for any @, /, ? and % in the password"
    )
    try:
        settings = psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        raise problem from None
    if not _URL.fullmatch(url) or not re.fullmatch(r"[0-9,]*", str(settings.get("port", ""))):
        raise problem
    return settings
