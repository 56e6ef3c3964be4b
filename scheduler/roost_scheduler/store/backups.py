"""Copies of the store, and putting one back. A backup is a SQLite file, whichever database it came from."""

import io
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from roost_common.folders import claim
from roost_scheduler.store import schema
from roost_scheduler.store.database import Connection, Database, StoreError
from roost_scheduler.store.lease import LEASE_SECONDS, POLL_SECONDS, Candidate, Lease
from roost_scheduler.store.sqlite import FILE_NAME, SqliteFile, open_raw
from roost_scheduler.store.store import Store, inspect

_PAGE_BYTES = 4096
# A new era tells the scheduler that the replicas may know more than these records do.
_BEGIN_ERA = "UPDATE meta SET epoch = ?, era = ? + 1, used = 0"


def snapshot(database: Database) -> BinaryIO:
    """The store as of one commit, in a file with no name. It blocks no writer, and may run on any thread."""
    try:
        with database.reporting("make a backup"), closing(database.connect(read_only=True)) as source:
            source.run("BEGIN")
            # In memory a backup needs no room on a disk, but chunks may not fit there.
            return _on_disk(source) if source.rows("SELECT 1 FROM chunks LIMIT 1") else _in_memory(source)
    except SqliteFile.errors as error:
        raise StoreError(f"cannot make a backup: {error}") from None


def restore_to_folder(backup: Path, state_dir: Path) -> Path | None:
    """Returns where the store that it replaced was kept, if there was one."""
    store = SqliteFile(state_dir / FILE_NAME)
    with claim(state_dir, "state folder"), _checked_draft(backup, state_dir) as (draft, epoch, era):
        # A damaged store is the usual reason for a restore.
        with suppress(StoreError), store.reading(), closing(store.connect(read_only=True)) as connection:
            epoch = max(epoch, connection.row("SELECT epoch FROM meta")[0])
        with closing(draft.connect()) as connection:
            connection.run(_BEGIN_ERA, epoch, era)
        kept = _set_aside(store) if store.path.exists() else None
        store.replace_with(draft.path)
    return kept


def restore_to_database(backup: Path, database: Database, state_dir: Path) -> Path | None:
    """Returns where, in the state folder, a backup of what it replaced was kept, if the database had been used."""
    with _checked_draft(backup, state_dir) as (draft, epoch, era), ExitStack() as held:
        database.create_if_missing()
        target = held.enter_context(closing(database.connect()))
        schema.version(database, target)
        lease = held.enter_context(closing(_take_lease(database)))
        source = held.enter_context(closing(draft.connect(read_only=True)))
        with database.reporting(f"restore {backup} into {database.name}"):
            database.evict_writers(target)
            with target.transaction():
                schema.upgrade(database, target)
            (last_epoch,) = target.row("SELECT epoch FROM meta")
            kept = _keep_backup(database, state_dir) if last_epoch else None
            with target.transaction():
                target.run(_BEGIN_ERA, max(epoch, last_epoch + 1), era)
                _copy(source, target)
                lease.check()
    return kept


@contextmanager
def _checked_draft(backup: Path, state_dir: Path) -> Iterator[tuple[SqliteFile, int, int]]:
    """A copy of the backup in today's format, with its epoch and its era."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=state_dir) as scratch:
            draft = SqliteFile(Path(scratch, FILE_NAME), shown_as=backup)
            draft.path.touch(mode=0o600)
            shutil.copyfile(backup, draft.path)
            inspect(draft)
            if draft.path.stat().st_size % _PAGE_BYTES:  # SQLite takes the missing end of a page for zeros.
                raise StoreError(f"{backup} is damaged: it has been cut short")
            with closing(Store(draft)) as store:
                for digest, indexes in store.list_chunks().items():
                    for index in indexes:
                        store.read_chunk(digest, index)
            yield draft, store.epoch - 1, store.era  # To open it counted as taking charge.
    except SqliteFile.errors as error:
        raise StoreError(f"cannot restore {backup}: {getattr(error, 'strerror', error)}") from None


def _take_lease(database: Database) -> Lease:
    """Waits just long enough for the lease of a leader that was killed to run out."""
    with closing(Candidate(database, "roost restore")) as candidate:
        for _ in range(round(LEASE_SECONDS / POLL_SECONDS) + 3):
            if lease := candidate.try_to_lead():
                return lease
            time.sleep(POLL_SECONDS)
    raise StoreError(f"{database.name} is in use by {candidate.leader}: stop every scheduler, standbys too")


def _copy(source: Connection, target: Connection) -> None:
    target.run("DELETE FROM records")
    target.run("DELETE FROM chunks")
    target.run_many("INSERT INTO records VALUES (?, ?, ?, ?)", source.rows("SELECT * FROM records"))
    for key in source.rows("SELECT digest, number FROM chunks ORDER BY digest, number"):
        chunk = source.row("SELECT * FROM chunks WHERE digest = ? AND number = ?", *key)
        target.run("INSERT INTO chunks VALUES (?, ?, ?, ?)", *chunk)


def _write_backup(source: Connection, target: Connection) -> None:
    with target.transaction():
        schema.create(target)
        target.run("UPDATE meta SET epoch = ?, era = ?", *source.row("SELECT epoch, era FROM meta"))
        _copy(source, target)


def _in_memory(source: Connection) -> BinaryIO:
    with closing(open_raw(":memory:")) as raw:
        _write_backup(source, Connection(raw.cursor()))
        return io.BytesIO(raw.serialize())


def _on_disk(source: Connection) -> BinaryIO:
    with tempfile.TemporaryDirectory(prefix="roost-backup-") as scratch:
        path = Path(scratch, FILE_NAME)
        with closing(open_raw(path.as_uri())) as raw:
            raw.execute("PRAGMA synchronous = OFF")
            _write_backup(source, Connection(raw.cursor()))
        return path.open("rb")


def _set_aside(store: SqliteFile) -> Path:
    """Copies rather than moves, so that there is a store in place at every moment."""
    folder = _keeping_folder(store.path.parent)
    for file in (store.path, *store.companions):
        if file.exists():
            shutil.copy2(file, folder)
    return folder


def _keep_backup(database: Database, state_dir: Path) -> Path:
    with snapshot(database) as content, (path := _keeping_folder(state_dir) / FILE_NAME).open("wb") as file:
        shutil.copyfileobj(content, file)
    return path


def _keeping_folder(state_dir: Path) -> Path:
    return Path(tempfile.mkdtemp(prefix=time.strftime("before-restore-%Y%m%d-%H%M%S-"), dir=state_dir))
