"""What this machine has to offer."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil


def memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the tightest limit of a cgroup that this process is in."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files(root):
        with contextlib.suppress(OSError, ValueError):  # No limit reads "max".
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    memberships, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield mount / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield mount / "memory" / level / "memory.limit_in_bytes"
