import pytest

from tests.placement.rig import MIB, Files, model, sleepy
from tests.support.models import python_model, trained


def test_an_idle_model_sleeps_and_many_requests_wake_it_once_with_no_download(cluster):
    iris = trained("sklearn")
    with Files(iris.folder) as files:
        cluster.apply(model("napper", f"{files.url}/model.joblib", "sklearn", sleepy(0.5)))
        cluster.sleeps("napper")
        assert cluster.loads("napper") == 1
        cluster.apply(model("napper", f"{files.url}/model.joblib", "sklearn", sleepy(600) | {"replicas": 0}))
        replies = cluster.ask_all(["napper"] * 30, at_once=30)
    assert [(status, body["outputs"][0]["data"]) for status, body in replies] == [(200, iris.expected)] * 30
    assert cluster.loads("napper") == 2
    assert files.downloads == ["/model.joblib"]


def test_a_model_deleted_in_its_sleep_and_created_again_serves_its_new_bytes(cluster, tmp_path):
    again = model("again", python_model(tmp_path, factor=2).uri, deployment=sleepy(0.2))
    cluster.apply(again)
    cluster.sleeps("again")
    assert [name for agent in cluster.agents for name in agent.cached()] == ["again_1"]
    cluster.scheduler.delete("again")
    retrained = python_model(tmp_path, factor=5)
    cluster.serve(model("again", tmp_path))
    assert cluster.answer("again") == pytest.approx(retrained.expected)


def test_a_wake_that_fails_answers_with_the_reason(cluster, tmp_path):
    spoiled = tmp_path / "spoiled"
    artifact = python_model(tmp_path / "model", on_load=f"assert not os.path.exists({str(spoiled)!r}), 'gone bad'")
    cluster.apply(model("fragile", artifact.uri, deployment=sleepy(0.2)))
    cluster.sleeps("fragile")
    spoiled.touch()
    reply = cluster.ask("fragile")
    assert reply.status_code == 503
    assert "gone bad" in reply.text


@pytest.mark.slow
def test_a_wake_that_finds_no_room_answers_with_the_reason(cluster, tmp_path):
    large = {"memoryBytes": 150 * MIB, "selector": {"side": "right"}}
    cluster.apply(model("crowded", python_model(tmp_path).uri, deployment=sleepy(0.2), **large))
    cluster.sleeps("crowded")
    cluster.serve(model("squatter", tmp_path, **large))
    reply = cluster.ask("crowded")
    assert reply.status_code == 503
    assert "memory" in reply.text
    assert cluster.ask("squatter").is_success
