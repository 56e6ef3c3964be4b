import pytest

from roost_scheduler.core.definitions import Admission, ServerDefinition
from roost_scheduler.core.events import Admit, Condition
from roost_scheduler.core.models.objects import ModelState
from tests.core.cluster import GIB, MIB, model


def test_a_declared_server_with_no_replicas_is_refused_for_that_and_takes_the_model_when_one_arrives(cluster):
    cluster.apply(ServerDefinition("pool", 1), model("iris", needs=["sklearn"]))
    assert cluster.status("iris").reason == "pool: has no replicas"
    cluster.connect(offers=["sklearn"])
    assert cluster.status("iris").state is ModelState.AVAILABLE


def test_a_reason_has_the_server_the_cause_and_the_numbers(cluster):
    for ordinal in range(3):
        cluster.connect(ordinal=ordinal, memory=8 * GIB)
    cluster.apply(model("large", memory=7 * GIB), model("larger", memory=int(6.5 * GIB)))
    cluster.apply(model("iris", memory=4 * GIB, replicas=2))
    assert cluster.status("iris").reason == "pool: 2 of 3 replicas lack memory (need 4 GiB, most free 1.5 GiB)"


@pytest.mark.parametrize(
    ("wish", "reason"),
    [
        ({"needs": ["xgboost"]}, "pool: 1 of 1 replica lacks capability xgboost"),
        ({"replicas": 2}, "pool: has too few replicas (need 2, 1 is connected)"),
        ({"server": "other"}, "other: has no replicas"),
        ({"selector": [("zone", "b")]}, "pool: 1 of 1 replica lacks the label zone=b"),
        ({"spread_by": "rack"}, "pool: 1 of 1 replica lacks the label rack to spread by"),
        ({"gpus": 1}, "pool: 1 of 1 replica lacks GPUs even when empty (need 1, the most on one replica is 0)"),
        (
            {"memory": GIB},
            "pool: 1 of 1 replica lacks memory even when empty (need 1 GiB, largest 100 MiB: it can never fit)",
        ),
    ],
)
def test_each_filter_says_why(cluster, wish, reason):
    cluster.connect(labels={"zone": "a"})
    cluster.apply(model("iris", **wish))
    assert cluster.status("iris")[:2] == (ModelState.SCHEDULE_FAILED, reason)


def test_many_servers_are_counted_by_reason(cluster):
    for each in range(5):
        cluster.connect(f"plain-{each}")
    cluster.connect("private", offers=["onnx"], shared=False)
    cluster.apply(model("iris", needs=["onnx"]))
    assert cluster.status("iris").reason.startswith("of 6 servers, 5 lack capability onnx; 1 is private")


def test_a_reason_follows_the_cluster_and_whatever_removes_its_cause_places_the_model(cluster):
    cluster.apply(model("iris", memory=50 * MIB))
    assert cluster.status("iris").reason == "there are no servers: no agent is connected"
    cluster.apply(ServerDefinition("pool", 1))
    cluster.send(Admit("pool", None, Admission.CORDONED))
    cluster.connect()
    assert cluster.status("iris").reason == "pool: 1 of 1 replica is cordoned"
    cluster.send(Admit("pool", None, Admission.OPEN))
    assert cluster.status("iris").state is ModelState.AVAILABLE


def test_the_server_that_comes_nearest_is_named_first(cluster):
    cluster.connect("other")
    cluster.connect("near", offers=["onnx"])
    cluster.apply(model("iris", memory=GIB, needs=["onnx"]))
    assert cluster.status("iris").reason.startswith("near: 1 of 1 replica lacks memory")


def test_each_replica_is_named_with_its_own_error(cluster):
    agents = [cluster.connect(ordinal=each) for each in range(2)]
    for agent in agents:
        agent.holds.add("load")
    cluster.apply(model("iris", replicas=2))
    for agent, error in zip(agents, ("no such key", "no such module"), strict=True):
        agent.report(agent.held.pop(), Condition.FAILED, error)
    assert "failed on pool/0: no such key; the load failed on pool/1: no such module" in cluster.status("iris").reason
