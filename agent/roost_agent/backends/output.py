"""Keeps what a server prints, within a bound."""

import contextlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

from roost_common.processes import ProcessGroup

_FILE_BYTES = 8 * 2**20
_TAIL_BYTES = 4000


def log_file(work_dir: Path, suffix: str) -> Path:
    return work_dir / f"server{suffix}.log"


class ServerOutput:
    """Copies a process's output to `path`, and moves a full file to `path`.1. A full disk loses lines, and no more."""

    def __init__(self, process: ProcessGroup, path: Path, listener: Callable[[bytes], None] | None = None) -> None:
        self._listener = listener
        self.path = path
        self._tail = b""
        self._copying = threading.Thread(target=self._copy, args=(process,), daemon=True)
        self._copying.start()

    def last_line(self) -> str:
        return self.last_words().rpartition("\n")[2]

    def last_words(self) -> str:
        """Of a process that has ended."""
        self._copying.join(timeout=1)
        return self._tail.decode(errors="replace").strip()

    def _copy(self, process: ProcessGroup) -> None:
        assert process.process.stdout
        with process.process.stdout as pipe:
            while chunk := os.read(pipe.fileno(), 2**16):
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
                if self._listener:
                    self._listener(chunk)
                with contextlib.suppress(OSError), self.path.open("ab") as file:
                    file.write(chunk)
                    if file.tell() > _FILE_BYTES:
                        self.path.replace(f"{self.path}.1")
