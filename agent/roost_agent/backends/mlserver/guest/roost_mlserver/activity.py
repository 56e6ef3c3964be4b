"""Keeps a note on disk of which models are at work, so that the agent can tell which one brought the server down."""

import contextlib
import functools
import multiprocessing
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path


class Activity:
    """The note's first line is `RUNNING|BUSY BUSY ...`. Busy models have a call or a thread under way."""

    def __init__(self, file: Path) -> None:
        self._busy: Counter[str] = Counter()
        self._descriptor = -1
        with contextlib.suppress(OSError):  # On a full or read-only disk, serving matters more than the note.
            self._descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o644)

    def begin(self, model: str) -> None:
        self._busy[model] += 1

    def end(self, model: str) -> None:
        self._busy[model] -= 1
        if not self._busy[model]:
            del self._busy[model]
        self._write("")

    @contextlib.contextmanager
    def running(self, model: str) -> Iterator[None]:
        self._write(model)
        try:
            yield
        finally:
            self._write("")

    def _write(self, running: str) -> None:
        with contextlib.suppress(OSError):
            os.pwrite(self._descriptor, f"{running}|{' '.join(self._busy)}\n".encode(), 0)


@functools.cache
def activity_in(models_folder: Path) -> Activity:
    """Servers that share a folder each have a note of their own, and so does each worker of one that Roost starts."""
    if note := os.environ.get("ROOST_ACTIVITY_NOTE"):
        return Activity(models_folder / note_of(multiprocessing.current_process().name, note))
    return Activity(models_folder / ".activity")


def note_of(process_name: str, servers_note: str) -> str:
    """Workers are called Worker-1, Worker-2 and so on."""
    _, is_worker, number = process_name.partition("-")
    return f"{servers_note}+{number}" if is_worker else servers_note
