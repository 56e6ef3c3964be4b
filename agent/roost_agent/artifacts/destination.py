"""The one place where a name that comes from outside turns into a path."""

import shutil
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO

from roost_common import words
from roost_common.errors import RoostError

NO_SPACE = "the agent's disk is"  # How each complaint of a full disk begins.
CHUNK_BYTES = 2**20


class Destination:
    """A new folder that an artifact is written into, and cannot write outside of."""

    def __init__(self, folder: Path, progress: Callable[[], None]) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.progress = progress

    def reserve(self, size: int) -> None:
        """Refuses what cannot fit before it fills the disk for every other model."""
        free = shutil.disk_usage(self.folder).free
        if size > free:
            raise RoostError(f"{NO_SPACE} too full: it needs {words.size(size)}, and has {words.size(free)}")

    def path(self, name: str) -> Path:
        """Where the file `name` goes. Its folder is made."""
        relative = PurePosixPath(name)
        if relative.is_absolute() or ".." in relative.parts or not relative.parts:
            raise RoostError(f"the name {name!r} leads outside the artifact")
        path = self.folder / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, content: IO[bytes]) -> Path:
        path = self.path(name)
        with content, path.open("wb") as file:
            while chunk := content.read(CHUNK_BYTES):
                file.write(chunk)
                self.progress()
        return path
