import contextlib
import os
import shutil

import pytest

from tests.support.models import python_model
from tests.support.waiting import until
from tests.week.rig import times

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def lost(team, agent):
    """The machine dies, and comes back later with an empty disk."""
    agent.__exit__()
    until(lambda: len(team.scheduler.replicas()) < len(team.agents), "the scheduler misses it")
    try:
        yield
    finally:
        shutil.rmtree(agent.work_dir)
        agent.start()
        agent.connected()


def test_retraining_rolls_out_and_a_rollback_brings_back_the_old_content(team, tmp_path):
    source = python_model(tmp_path / "nightly", factor=2).folder
    team.deploy(tmp_path, "nightly", source)
    assert team.copies("nightly") == [times(2)] * 2

    python_model(source, factor=2)  # The same bytes, written again.
    assert "unchanged" in team.deploy(tmp_path, "nightly", source)
    assert team.version("nightly") == 1

    python_model(source, factor=3)
    team.deploy(tmp_path, "nightly", source)
    assert (team.version("nightly"), team.copies("nightly")) == (2, [times(3)] * 2)

    python_model(source, factor=4)
    team.roost("refresh", "nightly", "--wait")
    assert team.copies("nightly") == [times(4)] * 2
    until(lambda: {name for agent in team.agents for name in agent.cached()} == {"nightly_2"}, "only the target stays")

    shutil.rmtree(source)
    team.roost("rollback", "nightly", "--wait")
    assert team.copies("nightly") == [times(3)] * 2
    assert team.answer("nightly") == times(3)


def test_after_an_overwrite_and_a_lost_replica_copies_agree_or_the_model_moves_on(team, tmp_path):
    source = python_model(tmp_path / "model", factor=2).folder
    (source / "weights").write_bytes(os.urandom(3 * 2**20))  # Several parts of a transfer.
    team.deploy(tmp_path, "shared", source)
    victim = team.holders("shared")[0]
    team.deploy(tmp_path, "apart", python_model(tmp_path / "apart", factor=5).folder, replicas=1)
    python_model(source, factor=3)
    with lost(team, victim):
        assert team.settles("shared") == [times(2)] * 2
        assert team.version("shared") == 1

        python_model(tmp_path / "apart", factor=6)
        team.settles("apart", 1)
        [last] = team.holders("apart")
        team.roost("delete", "model", "shared", "--wait")
        last.__exit__()
        shutil.rmtree(last.work_dir)
        last.start()
        until(lambda: team.version("apart") == 2, "it moves on")
        assert team.settles("apart", 1) == [times(6)]
        assert "gone from its URI and from every agent" in team.roost("events", "model", "apart")
    last.connected()


def test_the_only_copy_keeps_its_content_through_a_crash_of_its_server(team, tmp_path):
    source = python_model(tmp_path / "model", factor=2).folder
    team.deploy(tmp_path, "single", source, replicas=1)
    python_model(source, factor=3)
    [agent] = team.holders("single")
    starts = len(agent.events("the inference server is up"))
    agent.server_process().kill()
    until(lambda: len(agent.events("the inference server is up")) > starts, "the server is back", 90)
    assert team.settles("single", 1) == [times(2)]
    assert team.version("single") == 1


def test_a_model_that_was_too_large_is_sized_again_once_it_has_shrunk(team, tmp_path):
    source = python_model(tmp_path / "model").folder
    with (source / "weights").open("wb") as weights:
        weights.truncate(201 * 2**20)
    team.scheduler.load("bulky", source, "python")
    team.scheduler.reaches("bulky", "ScheduleFailed")
    (source / "weights").unlink()
    team.roost("refresh", "bulky", "--wait", "--timeout", "30s")
    assert team.copies("bulky") == [times(2)]


def test_cached_files_that_have_changed_are_not_served(team, tmp_path):
    team.deploy(tmp_path, "tampered", python_model(tmp_path / "tampered", factor=2).folder)
    team.deploy(tmp_path, "tampered", python_model(tmp_path / "tampered-next", factor=3).folder)

    def cached():
        return [each for agent in team.agents for each in agent.work_dir.glob("models/.cache/tampered_1/.artifact")]

    [artifact, _] = until(lambda: len(cached()) == 2 and cached(), "both agents keep the rollback target")
    python_model(artifact, factor=5)
    team.roost("rollback", "tampered", "--wait")
    assert team.copies("tampered") == [times(2)] * 2
