"""Inference servers that the user installs: where the program is, and the processes that it starts."""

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


def processes_of(folder: Path) -> list[psutil.Process]:
    """Those that a server of this agent's has started on a file in `folder`. An attached server's are not seen."""
    inside, found = f"{folder}{os.sep}", []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if any(word.startswith(inside) for word in process.cmdline()):
                found.append(process)
    return found


def memory_of(folder: Path) -> int:
    """What those processes have resident."""
    total = 0
    for process in processes_of(folder):
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total
