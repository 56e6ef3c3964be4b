"""Which bytes an artifact is: a list of its files, made when it arrives and kept beside it.

What a model writes into its folder later is not on the list, and so is never passed on. Between agents, content
travels as a bundle: the list of names and sizes on one line, and then those files end to end.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple, Self

from roost_agent.artifacts.destination import CHUNK_BYTES, Destination
from roost_agent.reconciler import Content
from roost_common.errors import RoostError

ARTIFACT = ".artifact"
_INVENTORY = ".inventory"

Files = list[tuple[str, int]]  # Names and sizes.


class Inventory(NamedTuple):
    """Of a folder that holds an artifact, in ARTIFACT."""

    content: Content
    files: Files

    @classmethod
    def take(cls, folder: Path, stamp: str, progress: Callable[[], None]) -> Self:
        artifact = folder / ARTIFACT
        files = sorted((str(path.relative_to(artifact)), path.stat().st_size) for path in _files_under(artifact))
        if not files:
            raise RoostError("it is empty")
        return cls(Content(_fingerprint(artifact, files, progress), stamp), files)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            content, files = json.loads((folder / _INVENTORY).read_bytes())
            return cls(Content(*content), files)
        except (OSError, ValueError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        (folder / _INVENTORY).write_text(json.dumps(self))

    def is_intact(self, folder: Path) -> bool:
        """A model can change its own files."""
        return _fingerprint(folder / ARTIFACT, self.files, lambda: None) == self.content.fingerprint

    def bundle_part(self, folder: Path, offset: int, most: int) -> tuple[bytes, bool]:
        """Up to `most` bytes of the bundle from `offset` on, and whether they are its last."""
        heading = json.dumps(self.files).encode() + b"\n"
        data, start = bytearray(heading[offset : offset + most]), len(heading)
        for name, size in self.files:
            position = offset + len(data) - start
            if len(data) < most and 0 <= position < size:
                wanted = min(most - len(data), size - position)
                with (folder / ARTIFACT / name).open("rb") as file:
                    data += (piece := os.pread(file.fileno(), wanted, position))
                if len(piece) < wanted:
                    raise FileNotFoundError(name)
            start += size
        return bytes(data), offset + len(data) >= start


def unbundle(bundle: IO[bytes], destination: Destination) -> None:
    files: Files = json.loads(bundle.readline())
    destination.reserve(sum(size for _, size in files))
    for name, size in files:
        with destination.path(name).open("wb") as file:
            for start in range(0, size, CHUNK_BYTES):
                file.write(bundle.read(min(CHUNK_BYTES, size - start)))
                destination.progress()


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]  # Python rewrites these.
        yield from (Path(parent, name) for name in names)


def _fingerprint(artifact: Path, files: Iterable[tuple[str, int]], progress: Callable[[], None]) -> str:
    digest = hashlib.sha256()
    for name, size in files:
        digest.update(json.dumps([name, size]).encode())
        with (artifact / name).open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
                progress()
    return digest.hexdigest()
