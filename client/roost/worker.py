"""What a job's worker can tell Roost. It needs only the standard library."""

import contextlib
import os

_WIDTH = 32


def report_queue(level: float) -> None:
    """Says how much work is waiting for this worker. An elastic job is scaled by the sum over its workers.

    Call it every few seconds, or as often as you like: a level counts for 10 s. Outside a worker it does nothing.
    """
    if not 0 <= level < float("inf"):
        raise ValueError(f"a queue level is a number from 0 up, not {level!r}")
    if path := os.environ.get("ROOST_QUEUE_FILE"):
        # Written over the last one, so that the agent never finds the file empty.
        with contextlib.suppress(OSError), open(path, "r+b", buffering=0) as file:  # noqa: PTH123
            file.write(f"{float(level)}\n".ljust(_WIDTH).encode())
