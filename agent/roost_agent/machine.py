"""What this machine has to offer."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_SERVER_BYTES = 512 * 2**20  # For a server process with its libraries, and the agent beside it.


def room_for_models(servers: int) -> int:
    """The memory that so many server processes leave, but at least half."""
    total = memory()
    return max(total - servers * _SERVER_BYTES, total // 2)


def memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the tightest limit of a cgroup that this process is in."""
    limits = [psutil.virtual_memory().total]
    for group in _cgroups(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):  # No limit reads "max".
                limits.append(int((group / name).read_text()))
    return min(limits)


def millicpus(root: Path = Path("/")) -> int:
    """The CPUs that this process may run on, or the tightest quota of a cgroup that it is in."""
    limits = [1000 * (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)]
    for group in _cgroups(root, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # No quota reads "max", or -1.
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    limits.append(1000 * quota // period)
    return min(limits)


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of all above it, in either version of cgroups."""
    memberships, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield mount / level
            elif controller in controllers.split(","):
                yield mount / controller / level
