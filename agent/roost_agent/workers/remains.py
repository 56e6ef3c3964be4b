"""Clears away what a worker leaves."""

import contextlib
import os
import shutil
import time
from pathlib import Path

import psutil

from roost_agent.workers.environment import FOLDER_VARIABLE
from roost_agent.workers.guard.folder import WorkerFolder


def kill_strays(folder: WorkerFolder) -> None:
    """Returns once no process is left that a worker started, though its guard is no longer there to say so."""
    while strays := [each for each in psutil.process_iter() if _folder_of(each) == str(folder.work)]:
        for stray in strays:
            with contextlib.suppress(psutil.Error):
                stray.kill()
        time.sleep(0.02)


def remove(folder: WorkerFolder) -> None:
    with contextlib.suppress(OSError):
        folder.start.unlink()  # First, so that a later agent finishes the job.
    for parent, names, _ in os.walk(folder.path):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)  # Nothing can be removed from a read-only folder.
    shutil.rmtree(folder.path, ignore_errors=True)


def _folder_of(process: psutil.Process) -> str | None:
    try:
        return process.environ().get(FOLDER_VARIABLE)
    except psutil.Error:
        return None
