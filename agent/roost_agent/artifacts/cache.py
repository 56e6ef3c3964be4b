"""A bounded set of folders on disk, by key. It knows nothing of what a key stands for."""

import asyncio
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from roost_common import limits

_DEFAULT_BYTES = 10 * 2**30
_BLOCK_BYTES = 512  # The unit of st_blocks.
_TRASH = ".trash."


def default_limit(folder: Path) -> int:
    return min(_DEFAULT_BYTES, shutil.disk_usage(folder).total // 10)


class Cache:
    """Folders come and go by rename, so an entry is whole or absent. The one that came first goes first."""

    def __init__(self, root: Path, limit: int, on_discard: Callable[[str], None]) -> None:
        self._on_discard = on_discard
        self._limit = limit
        self._root = root
        self._sizes: dict[str, int] = {}  # Oldest first.
        self._total = 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    async def take_stock(self) -> None:
        for key, size in await asyncio.to_thread(self._survey):
            self._add(key, size)

    def path(self, key: str) -> Path | None:
        return self._root / key if key in self._sizes else None

    async def put(self, key: str, folder: Path, *, displace: bool = True) -> bool:
        """Moves `folder` in, unless it is too large or the disk refuses. Says whether it did."""
        try:
            size = await asyncio.to_thread(_size_on_disk, folder)
            if size > self._limit - (0 if displace else self._total):
                return False
            self.discard(key)
            self._root.mkdir(exist_ok=True)
            folder.rename(self._root / key)
        except OSError:
            return False
        self._add(key, size)
        return True

    def take(self, key: str, destination: Path) -> None:
        (self._root / key).rename(destination)
        self._total -= self._sizes.pop(key)

    def discard(self, key: str) -> None:
        """The key is free at once. The files go in the background."""
        if key not in self._sizes:
            return
        self._total -= self._sizes.pop(key)
        self._on_discard(key)
        try:
            trash = (self._root / key).rename(self._root / f"{_TRASH}{uuid.uuid4().hex}")
        except OSError:  # Even a rename can need space.
            shutil.rmtree(self._root / key, ignore_errors=True)
        else:
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, trash, True)

    def clear(self) -> None:
        for key in list(self._sizes):
            self.discard(key)

    def _add(self, key: str, size: int) -> None:
        self._sizes[key] = size
        self._total += size
        while self._total > self._limit or len(self._sizes) > limits.COPIES_PER_REPLICA:
            self.discard(next(iter(self._sizes)))

    def _survey(self) -> list[tuple[str, int]]:
        for trash in self._root.glob(f"{_TRASH}*"):
            shutil.rmtree(trash, ignore_errors=True)
        entries = sorted(self._root.glob("[!.]*"), key=lambda entry: entry.lstat().st_ctime)
        return [(entry.name, _size_on_disk(entry)) for entry in entries]


def _size_on_disk(folder: Path) -> int:
    paths = (Path(parent, name) for parent, _, files in os.walk(folder) for name in (".", *files))
    return sum(path.lstat().st_blocks for path in paths) * _BLOCK_BYTES
