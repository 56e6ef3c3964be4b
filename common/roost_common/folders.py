"""Folders that one process owns at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from roost_common.errors import RoostError


@contextmanager
def claim(folder: Path, purpose: str) -> Iterator[None]:
    """Makes `folder` if need be, and keeps other Roost processes out of it. The claim dies with the process."""
    lock = filelock.FileLock(folder / "lock", blocking=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise RoostError(f"the {purpose} {folder} is already in use by another Roost process") from None
    except OSError as error:
        raise RoostError(f"cannot use {folder} as the {purpose}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
