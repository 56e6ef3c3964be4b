"""How long the CLI takes beside importing what it is built on: `python -m benchmarks.startup`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.table import print_table
from tests.support.processes import ROOST, SchedulerProcess

RUNS = 15
PAIRS = {
    "roost --help, ms": ([ROOST, "--help"], [sys.executable, "-c", "import typer"]),
    "roost get models, ms": ([ROOST, "get", "models"], [sys.executable, "-c", "import typer, grpc"]),
}


def milliseconds(command, env):
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | env, check=True, capture_output=True)
    return 1000 * (time.perf_counter() - start)


def main():
    columns = {"the command": [], "its imports": []}
    with tempfile.TemporaryDirectory() as folder, SchedulerProcess(Path(folder)) as scheduler:
        for _ in range(RUNS):
            for side, runs in enumerate(columns.values()):
                runs.append({name: milliseconds(pair[side], scheduler.client_env) for name, pair in PAIRS.items()})
    print_table(columns, ratio=True)


if __name__ == "__main__":
    main()
