import shutil

import pytest

from tests.support.models import python_model, trained
from tests.support.processes import RoostProcess
from tests.support.waiting import PATIENCE, until
from tests.week.rig import manifest, times

pytestmark = pytest.mark.slow


def test_a_laptop_uploads_a_folder_or_a_file_and_rolls_back_without_it(team, tmp_path):
    shutil.copy(trained("sklearn").folder / "model.joblib", tmp_path / "my iris.joblib")
    team.deploy(tmp_path, "iris", "my iris.joblib", kind="sklearn")
    assert team.copies("iris") == [trained("sklearn").expected] * 2
    for factor in (2, 3):
        python_model(tmp_path / "price", factor)
        team.deploy(tmp_path, "price", "./price")
        assert team.copies("price") == [times(factor)] * 2
    shutil.rmtree(tmp_path / "price")
    team.roost("rollback", "price", "--wait")
    assert team.copies("price") == [times(2)] * 2


def test_ci_deploys_a_folder_of_models_that_each_have_a_helper_and_prunes_it(team, tmp_path):
    folder, factors = tmp_path / "manifests", {"kept": 2, "retrained": 3, "dropped": 4}
    for name, factor in factors.items():
        manifest(folder / f"{name}.yaml", name, python_model(tmp_path / name, factor).uri, labels={"team": "fraud"})
    deploy = ("--prune", "-l", "team=fraud", "--wait")
    assert team.roost("apply", "-f", folder, *deploy).count("created") == 3
    for name, factor in factors.items():
        assert team.copies(name) == [times(factor)] * 2

    (folder / "dropped.yaml").unlink()
    python_model(tmp_path / "retrained", 5)
    (tmp_path / "empty").mkdir()
    team.roost("apply", "-f", tmp_path / "empty", *deploy, status=2)
    assert team.copies("dropped") == [times(4)] * 2
    team.roost("apply", "-f", folder, *deploy)
    assert (team.version("kept"), team.copies("kept")) == (1, [times(2)] * 2)
    assert team.copies("retrained") == [times(5)] * 2
    assert team.ask("dropped").status_code == 404


def test_an_import_error_fails_one_version_and_its_cause_can_be_read(team, tmp_path):
    source = python_model(tmp_path / "a", on_load="print('warming up')", on_predict="print('asked')").folder
    team.deploy(tmp_path, "talker", source)
    team.scheduler.serve("moody", python_model(tmp_path / "b", on_predict="raise ValueError('not today')"))
    assert team.answer("talker") == times(2)
    assert "ValueError: not today" in team.ask("moody").text

    (source / "helper.py").write_text("import no_such_library\n")
    assert "No module named 'no_such_library'" in team.roost("refresh", "talker", "--wait", status=1)
    assert team.answer("talker") == times(2)
    assert 'helper.py", line 1' in team.roost("explain", "model", "talker")
    logs = team.roost("logs", "model", "talker")
    for words in ("[talker_1] warming up", "[talker_1] asked", "[talker_2]     import no_such_library"):
        assert words in logs
    assert "not today" not in logs
    logs = team.roost("logs", "server", "pool")
    assert "not today" in logs
    assert logs.count("gRPC server running") >= len(team.agents)


def test_an_artifact_that_is_no_model_gets_a_message_that_names_the_cause(team, tmp_path):
    causes = {"empty": "it is empty", "text": "it has notes.txt", "leaky": "the link key leads outside the artifact"}
    for name in causes:
        (tmp_path / name).mkdir()
    (tmp_path / "text/notes.txt").write_text("no model")
    (tmp_path / "leaky/key").symlink_to(tmp_path / "text/notes.txt")
    for name, cause in causes.items():
        team.scheduler.load(name, tmp_path / name, "sklearn")
        assert cause in team.scheduler.failure(name)


def test_a_missing_source_with_no_copy_left_says_both(team, tmp_path):
    source = python_model(tmp_path / "model").folder
    team.deploy(tmp_path, "orphan", source, replicas=1)
    [agent] = team.holders("orphan")
    shutil.rmtree(source)
    (agent.work_dir / "models/orphan_1/.artifact/helper.py").write_text("FACTOR = 9\n")  # So it is no copy to go by.
    team.roost("scale", "orphan", "--replicas", 2)
    [failure, *_] = until(lambda: team.events("orphan", "LoadFailed"), "the second copy fails")
    assert "it does not exist, and no agent has this version's content" in failure.message
    assert (team.version("orphan"), team.copies("orphan")) == (1, [times(2)])


def test_following_a_models_log_shows_what_it_prints_and_ends_with_it(team, tmp_path):
    team.scheduler.serve("chatty", python_model(tmp_path / "model", on_predict="print('asked')"))
    with RoostProcess("logs", "model", "chatty", "--follow", log=tmp_path / "log", env=team.env) as follower:
        until(lambda: "loaded" in follower.output, "it shows what came before")
        assert team.answer("chatty") == times(2)
        until(lambda: "[chatty_1] asked" in follower.output, "it shows what is new")
        team.scheduler.delete("chatty")
        assert follower.process.wait(PATIENCE) == 0
