"""Copies of the store, and putting one back."""

import shutil
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from roost_common.folders import claim
from roost_scheduler.store.sqlite import FILE_NAME, StoreError, companions, read, read_only


def snapshot(store: Path) -> bytes:
    """The store as of one commit. It blocks no writer, and may run on any thread."""
    try:
        with closing(read_only(store)) as connection:
            return connection.serialize()
    except sqlite3.Error as error:
        raise StoreError(f"cannot read the store: {error}") from None


def restore(backup: Path, state_dir: Path) -> Path | None:
    """Returns where the store that it replaced was kept, if there was one."""
    store = state_dir / FILE_NAME
    with claim(state_dir, "state folder"):
        try:
            with tempfile.TemporaryDirectory(dir=state_dir) as scratch:
                draft = Path(scratch, FILE_NAME)
                draft.touch(mode=0o600)
                shutil.copyfile(backup, draft)
                _begin_era(draft, backup, store)
                replaced = _set_aside(store) if store.exists() else None
                for leftover in companions(store):
                    leftover.unlink(missing_ok=True)
                draft.replace(store)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot restore {backup}: {getattr(error, 'strerror', error)}") from None
    return replaced


def _begin_era(draft: Path, backup: Path, store: Path) -> None:
    """A new era tells the scheduler that the replicas may know more than these records do."""
    contents = read(draft, shown_as=backup)
    epoch = contents.epoch
    with suppress(StoreError):  # A damaged store is the usual reason for a restore.
        epoch = max(epoch, read(store).epoch)
    with closing(sqlite3.connect(draft)) as connection, connection:
        connection.execute("UPDATE meta SET epoch = ?, era = era + 1, used = 0", (epoch,))


def _set_aside(store: Path) -> Path:
    """Copies rather than moves, so that there is a store in place at every moment."""
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("before-restore-%Y%m%d-%H%M%S-"), dir=store.parent))
    for file in (store, *companions(store)):
        if file.exists():
            shutil.copy2(file, folder)
    return folder
