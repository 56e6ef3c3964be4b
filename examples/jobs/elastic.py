"""Workers that share a backlog. A folder stands in for a message queue, so they must all be on one machine."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import roost

backlog = Path(tempfile.gettempdir(), f"roost-backlog-{os.getuid()}")
is_first = os.environ["RANK"] == "0"

if is_first:
    backlog.mkdir(exist_ok=True)
    for number in range(100):
        (backlog / f"task-{number}").touch()

while tasks := list(backlog.iterdir()):
    # The job is scaled by the sum of its workers' levels, so only one of them reports a queue that they share.
    roost.report_queue(len(tasks) if is_first else 0)
    with contextlib.suppress(FileNotFoundError):  # Another worker took it.
        tasks[0].unlink()
        time.sleep(0.1)
        print("finished", tasks[0].name)
