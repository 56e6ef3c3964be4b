"""Many short jobs: 100, or 1,000 with SOAK=1."""

import contextlib
import os
import random
import sqlite3

import psutil
import pytest

from tests.support.jobs import job, worker_processes
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.soak

JOBS = 1000 if os.environ.get("SOAK") == "1" else 100


def short_jobs(tally):
    """Each worker adds a line to `tally`."""
    command = ["sh", "-c", 'echo "$ROOST_JOB $RANK $ROOST_ATTEMPT" >> "$0"', tally]
    return [job(f"short-{n}", command, workers=1 + n % 2, cpus=0.5, ttlSecondsAfterFinished=1) for n in range(JOBS)]


def assert_nothing_is_left(cluster):
    until(lambda: not cluster.client.jobs(), "every job has expired", 4 * PATIENCE)
    until(lambda: not cluster.worker_folders(), "every folder has gone")
    assert not worker_processes(cluster.folder)
    with contextlib.closing(sqlite3.connect(cluster.scheduler.state_dir / "store.db")) as store:
        kinds = {kind.lower() for (kind,) in store.execute("SELECT DISTINCT kind FROM records")}
    assert kinds
    assert "job" not in kinds
    cluster.client.apply_and_wait(job("all-the-room", ["true"], workers=2, cpus=2, memory="1Gi"), timeout=PATIENCE)


def test_short_jobs_with_a_ttl_leave_no_process_folder_reservation_or_record(own_cluster, tmp_path):
    agents = [psutil.Process(agent.process.pid) for agent in own_cluster.add_agents(2)]
    open_files = [agent.num_fds() for agent in agents]
    own_cluster.client.apply(*short_jobs(tmp_path / "tally"))

    assert_nothing_is_left(own_cluster)
    expected = [f"short-{n} {rank} 1" for n in range(JOBS) for rank in range(1 + n % 2)]
    assert sorted((tmp_path / "tally").read_text().splitlines()) == sorted(expected)
    until(lambda: [len(agent.children(recursive=True)) for agent in agents] == [1, 1], "only the keepers are left")
    until(lambda: [agent.num_fds() for agent in agents] == open_files, "no file is left open")


@pytest.mark.slow
def test_no_worker_is_started_twice_and_none_is_left_while_agents_and_the_scheduler_are_killed(own_cluster, tmp_path):
    (tally := tmp_path / "tally").touch()
    agents, dice = own_cluster.add_agents(2), random.Random(1)
    own_cluster.client.apply(*short_jobs(tally))

    for lines in sorted(dice.sample(range(JOBS), 3 if JOBS == 100 else 15)):
        until(lambda lines=lines: tally.read_text().count("\n") > lines, "more workers have run")
        victim = dice.choice([own_cluster.scheduler, *agents])
        victim.kill()
        victim.start()

    assert_nothing_is_left(own_cluster)
    starts = tally.read_text().splitlines()
    assert len(starts) == len(set(starts))
    assert len({line.rpartition(" ")[0] for line in starts}) == JOBS * 3 // 2
