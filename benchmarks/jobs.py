"""How soon a worker runs after its job is submitted to an idle cluster.

Run `python -m benchmarks.jobs`. The scheduler, its store and two agents are real. Each worker is `date`, which prints
the time at which it runs; the clock starts before the client reads the manifest.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.jobs import JobCluster, job
from tests.support.waiting import PATIENCE

IDLE_SECONDS = 0.05


def milliseconds_to_start(cluster: JobCluster, workers: int) -> float:
    """Until the last of the workers runs."""
    time.sleep(IDLE_SECONDS)
    submitted = time.time_ns()
    applied = cluster.client.apply(job("timed", ["date", "+%s%N"], workers=workers))
    cluster.client.wait(applied, timeout=PATIENCE)
    started = max(int(lines[0]) for lines in cluster.output("timed").values())
    cluster.client.delete("job", "timed")
    cluster.client.wait_deleted("job", "timed")
    return (started - submitted) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=50, help="of each size")
    jobs = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as folder, JobCluster(Path(folder)) as cluster:
        cluster.add_agents(2)
        print("workers  median ms  p95 ms  worst ms")
        for workers in (1, 2, 16):
            times = [milliseconds_to_start(cluster, workers) for _ in range(jobs)]
            p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
            print(f"{workers:7}  {statistics.median(times):9.1f}  {p95:6.1f}  {max(times):8.1f}")


if __name__ == "__main__":
    main()
