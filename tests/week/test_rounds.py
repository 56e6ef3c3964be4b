"""Everything is retrained at once, night after night, on a cluster with little room to spare."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.models import python_model
from tests.support.waiting import until
from tests.week.rig import Team, manifest, times

MODELS, ROUNDS = (800, 10) if os.environ.get("SOAK") == "1" else (80, 4)
FULLNESS = 0.85
NAMES = [f"model-{number}" for number in range(MODELS)]


def factor(number, night):
    return night * MODELS + number


def disk_use(team):
    return sum(path.lstat().st_blocks * 512 for agent in team.agents for path in agent.work_dir.glob("models/**/*"))


def is_tidy(team, night):
    kept = sorted(name for agent in team.agents for name in (*agent.artifacts(), *agent.cached()))
    return kept == sorted(f"{name}_{version}" for name in NAMES for version in (night - 1, night) if version)


def ask_during(team, rollout, night):
    """Goes round the models, through the gateway, until the rollout ends. Gives the number of requests."""
    asked = 0
    while not rollout.done():
        number = asked * 7 % MODELS
        assert team.answer(NAMES[number]) in (times(factor(number, night - 1)), times(factor(number, night)))
        asked += 1
    return asked


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_rounds_of_updating_everything_leave_nothing_unavailable_and_nothing_behind(tmp_path):
    flags = ["--memory", round(MODELS * 2**20 / FULLNESS / 2), "--no-gpus", "--log-level", "info"]
    for name in NAMES:
        manifest(tmp_path / f"manifests/{name}.yaml", name, tmp_path / name, replicas=1, memory="1Mi")
    disk = {}
    with Team(tmp_path, flags, flags) as team, ThreadPoolExecutor(1) as ci:
        for night in range(1, ROUNDS + 2):
            for number, name in enumerate(NAMES):
                python_model(tmp_path / name, factor(number, night))
            start = time.monotonic()
            rollout = ci.submit(team.roost, "apply", "-f", tmp_path / "manifests", "--wait")
            asked = ask_during(team, rollout, night) if night > 1 else 0
            rollout.result()
            seconds, statuses = time.monotonic() - start, team.scheduler.statuses()
            for number, name in enumerate(NAMES):
                assert team.copies(name, statuses[name]) == [times(factor(number, night))]
            until(lambda night=night: is_tidy(team, night), "only what serves and the rollback targets are on disk")
            disk[night - 1] = disk_use(team)
            print(f"round {night - 1}: {seconds:.1f} s, {asked} requests, {disk[night - 1] / 2**20:.2f} MiB on disk")
    assert max(disk[number] for number in range(3, ROUNDS + 1)) <= disk[3] * 1.01
