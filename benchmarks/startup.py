"""How long the CLI takes beside importing what it is built on: `python -m benchmarks.startup`.

Both sides run from bytecode, as an installed package does. CPU time is the steadier figure on a busy machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.table import print_table
from tests.support.processes import ROOST, SchedulerProcess

RUNS = 15
PAIRS = {
    "roost --help": ([ROOST, "--help"], [sys.executable, "-c", "import typer"]),
    "roost get models": ([ROOST, "get", "models"], [sys.executable, "-c", "import typer, grpc"]),
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory_mib: float


def cost_of(command, env, folder=None):
    start = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | env, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def keeping_bytecode(folder):
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}


def measure(side, env):
    figures = {}
    for name, pair in PAIRS.items():
        cost = cost_of(pair[side], env)
        figures |= {f"{name}, ms": 1000 * cost.seconds, f"{name}, CPU ms": 1000 * cost.cpu_seconds}
    return figures


def main():
    with tempfile.TemporaryDirectory() as folder, SchedulerProcess(Path(folder)) as scheduler:
        env = scheduler.client_env | keeping_bytecode(folder)
        _compiling, *runs = [(measure(0, env), measure(1, env)) for _ in range(1 + RUNS)]
    print_table(dict(zip(("the command", "its imports"), zip(*runs, strict=True), strict=True)), ratio=True)


if __name__ == "__main__":
    main()
