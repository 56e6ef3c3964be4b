"""Finds and signals all that descends from this process. Outside Linux it knows only the groups that it is told of."""

import contextlib
import ctypes
import fcntl
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """No descendant can then leave the family, whatever session it starts and however its parents end."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def arm_tripwire(reader: int, group: int) -> None:
    """Has the kernel kill `group` when the pipe's writer closes, provided that some process still holds `reader`."""
    if sys.platform == "linux":
        fcntl.fcntl(reader, fcntl.F_SETOWN, -group)
        fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)


def signal_pipe(*numbers: int) -> int:
    """A pipe from which the numbers of these signals can be read, as they arrive."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reader


def reap() -> tuple[dict[int, int], bool]:
    """The exit code of each child that has ended (128 + N for signal N), and whether any child is left."""
    codes: dict[int, int] = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(child[1])
            codes[child[0]] = code if code >= 0 else 128 - code
    except ChildProcessError:
        return codes, False
    return codes, True


def descendant_groups(sparing: Collection[int] = ()) -> set[int]:
    """The process groups of every descendant, except the children in `sparing` and their own."""
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            _, parent, group = (stat / "stat").read_bytes().rpartition(b")")[2].split()[:3]
            children[int(parent)].append((int(stat.name), int(group)))
    family = [child for child in children.pop(os.getpid(), []) if child[0] not in sparing]
    for pid, _ in family:
        family.extend(children.pop(pid, []))
    return {group for _, group in family} - {os.getpgrp()}


def signal_groups(groups: Iterable[int], number: int) -> None:
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
