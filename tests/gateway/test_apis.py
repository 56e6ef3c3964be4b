"""Which API the table says that a model speaks."""

import pytest

from roost_scheduler.core.definitions import Autoscaling, ExperimentDefinition, Share
from roost_scheduler.core.routes import Route
from tests.core.cluster import Cluster, model

SLEEPY = {"autoscaling": Autoscaling(idle_seconds=5)}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.connect("llm", offers=["llamacpp", "gguf"])
    cluster.connect("pool", offers=["sklearn"])
    cluster.attach_gateway()
    return cluster


def speakers(cluster, name):
    return {target.model: target.speaks_openai for target in cluster.state.routing.table[name].targets}


@pytest.mark.parametrize("wish", [{"needs": ["gguf"]}, {"needs": ["llamacpp"]}, {"server": "llm"}])
def test_a_model_on_llamacpp_speaks_openai_through_a_restart_and_in_its_sleep(cluster, wish):
    cluster.apply(model("chat", **wish, **SLEEPY), model("iris", needs=["sklearn"]))
    cluster.apply(ExperimentDefinition("ab", (Share("chat", 1), Share("iris", 1))))
    cluster.restart(reconnect=False)
    assert speakers(cluster, "ab.experiment") == {"chat": True, "iris": False}

    for agent in cluster.agents:
        agent.connect()
    cluster.traffic(30)
    assert cluster.state.routing.table["chat"] == Route(asleep=True, speaks_openai=True)
    assert speakers(cluster, "ab.experiment") == {"chat": True, "iris": False}
