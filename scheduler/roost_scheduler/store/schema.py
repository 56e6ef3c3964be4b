"""The store's tables. Its format is the number of migrations that it has had: add to the end, and change none."""

from roost_scheduler.core.records import FIRST_ERA
from roost_scheduler.store.database import Connection, Database, UnusableStoreError

MIGRATIONS = (
    (
        """CREATE TABLE meta (
            schema_version BIGINT NOT NULL, epoch BIGINT NOT NULL, era BIGINT NOT NULL, used BIGINT NOT NULL
        )""",
        """CREATE TABLE records (
            kind TEXT NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL, checksum BIGINT NOT NULL,
            PRIMARY KEY (kind, name)
        ) WITHOUT ROWID""",
        f"INSERT INTO meta VALUES (0, 0, {FIRST_ERA}, 0)",
    ),
    (
        "ALTER TABLE meta ADD COLUMN probes BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE meta ADD COLUMN token_digest BLOB",
        "CREATE TABLE lease (holder TEXT NOT NULL, beat BIGINT NOT NULL)",
        "INSERT INTO lease VALUES ('', 0)",
        """CREATE TABLE chunks (
            digest TEXT NOT NULL, number BIGINT NOT NULL, checksum BIGINT NOT NULL, data BLOB NOT NULL,
            PRIMARY KEY (digest, number)
        )""",
    ),
)


def create(connection: Connection) -> None:
    _migrate(connection, 0)


def upgrade(database: Database, connection: Connection) -> None:
    _migrate(connection, version(database, connection))


def version(database: Database, connection: Connection) -> int:
    with database.reading():
        (found,) = connection.row("SELECT schema_version FROM meta")
        if not isinstance(found, int) or found < 1:
            raise ValueError("it has no format version")
    if found > len(MIGRATIONS):
        raise UnusableStoreError(
            f"{database.name} was written by a newer Roost (format {found}; this one reads {len(MIGRATIONS)}): "
            "upgrade Roost. It was left as it is"
        )
    return found


def _migrate(connection: Connection, done: int) -> None:
    for number, statements in enumerate(MIGRATIONS[done:], start=done + 1):
        for statement in statements:
            connection.run(statement)
        connection.run("UPDATE meta SET schema_version = ?", number)
