import subprocess

import pytest

from roost_agent.backends.mlserver.environment import mlserver_python
from tests.support.agents import START_PATIENCE, AgentProcess
from tests.support.models import python_model
from tests.support.waiting import until
from tests.week.rig import times

pytestmark = pytest.mark.slow

OLD = "scikit-learn==1.5.2"
TRAINING = """
import joblib
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
joblib.dump(LogisticRegression(max_iter=500).fit(*load_iris(return_X_y=True)), "linear.joblib")
joblib.dump(GradientBoostingClassifier(n_estimators=5).fit(*load_iris(return_X_y=True)), "boosted.joblib", compress=3)
"""


@pytest.fixture(scope="module")
def old_requirements(tmp_path_factory):
    file = tmp_path_factory.mktemp("old") / "requirements.txt"
    file.write_text(f"{OLD}\n")
    return file


def test_a_model_from_another_scikit_learn_fails_with_the_fix_and_then_finds_its_server(
    team, tmp_path, old_requirements
):
    subprocess.run([mlserver_python("3.11", old_requirements), "-c", TRAINING], cwd=tmp_path, check=True)
    [own] = {word for word in team.scheduler.replicas()[0].capabilities if word.startswith("scikit-learn==")}
    for name in ("linear", "boosted"):
        team.scheduler.load(name, tmp_path / f"{name}.joblib", "sklearn")
        reason = team.scheduler.failure(name)
        assert f"saved by scikit-learn 1.5.2, and the server has {own.partition('==')[2]}" in reason
        assert f"--requirements file has {OLD}" in reason

    flags = ("--python", "3.11", "--requirements", old_requirements, "--no-gpus")
    with AgentProcess(team.scheduler, tmp_path, *flags, server="old") as old:
        for name in ("linear", "boosted"):
            assert team.scheduler.reaches(name, "ModelAvailable").serverName == "old"
            assert old.predict(name) == [0, 1, 2]
        [announced] = [set(each.capabilities) for each in team.scheduler.replicas() if OLD in each.capabilities]
        assert {"sklearn", "python==3.11"} <= announced
        assert not {"xgboost", "lightgbm"} & announced


def test_requirements_that_cannot_be_resolved_stop_the_agent_with_the_resolvers_words(team, tmp_path):
    (tmp_path / "requirements.txt").write_text("numpy<1.26\nnumpy>2\n")
    flags = ("--server", "odd", "--work-dir", tmp_path / "odd", "--requirements", tmp_path / "requirements.txt")
    said = team.roost("agent", *flags, status=1)
    assert "No solution found" in said
    assert "Traceback" not in said


def test_inference_workers_keep_models_apart_count_their_memory_and_blame_a_crash(team, tmp_path):
    with AgentProcess(team.scheduler, tmp_path, "--inference-workers", 2, "--no-gpus", server="wide") as agent:
        models = {
            "double": python_model(tmp_path / "a", 2, on_load="self.weights = numpy.ones(2**20)"),
            "triple": python_model(tmp_path / "b", 3, on_load="print('ready')"),
        }
        for name, artifact in models.items():
            team.scheduler.load(name, artifact.uri, "python", server="wide")
            team.scheduler.reaches(name, "ModelAvailable")
        assert team.roost("logs", "model", "triple").count("[triple_1] ready") == 2
        assert team.scheduler.statuses()["double"].bookedMemoryBytes >= 2 * 8 * 2**20
        assert [agent.predict(name) for name in ("double", "double", "triple")] == [times(2), times(2), times(3)]

        team.scheduler.load("fatal", python_model(tmp_path / "c", on_predict="os.abort()").uri, "python", server="wide")
        team.scheduler.reaches("fatal", "ModelAvailable")
        assert agent.predict("fatal") is None
        [failure, *_] = until(lambda: team.events("fatal", "LoadFailed"), "the culprit is blamed")
        assert "while this model was running" in failure.message
        until(lambda: agent.predict("triple") == times(3), "the others are back", START_PATIENCE)
        assert not team.events("triple", "LoadFailed")
