"""Inference servers that the user installs: where the program is, and what its processes take."""

import contextlib
import os
import shutil
from pathlib import Path

import psutil

from roost_common.errors import RoostError


def find(name: str, chosen: Path | None, installing: str) -> Path:
    """The program that `--program` chose, or else `name` on PATH. `installing` says how to get it."""
    if found := shutil.which(chosen or name):
        return Path(found).resolve()
    if chosen:
        raise RoostError(f"--program {chosen} is not a program that can be run. To get {name}, {installing}")
    raise RoostError(f"{name} is not on PATH: {installing}; or name it with --program")


def memory_of(folder: Path) -> int:
    """What the processes that were started on a file in `folder` have resident. 0 if none can be seen from here."""
    inside, total = f"{folder}{os.sep}", 0
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(word.startswith(inside) for word in process.cmdline()):
                total += process.memory_info().rss
    return total
