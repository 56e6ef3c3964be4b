"""The file that says until when a workshop's workers may run."""

import os
import struct
import time
from pathlib import Path

# The scheduler goes on counting while this machine sleeps, so this clock must too.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_DEADLINE = struct.Struct("d")


def now() -> float:
    return time.clock_gettime(_CLOCK)


class LeaseFile:
    """It stays open, so an agent that starts afresh at the same path cannot renew workers that it knows nothing of."""

    def __init__(self, workshop: Path) -> None:
        self._file = os.open(workshop / "lease", os.O_RDWR | os.O_CREAT, 0o600)

    def seconds_left(self) -> float:
        (deadline,) = _DEADLINE.unpack(os.pread(self._file, _DEADLINE.size, 0).ljust(_DEADLINE.size, b"\0"))
        return float(deadline) - now()

    def write(self, deadline: float) -> None:
        os.pwrite(self._file, _DEADLINE.pack(deadline), 0)

    def close(self) -> None:
        os.close(self._file)
