import pytest

from tests.support.jobs import JobCluster

AGENT_VARIABLES = {"AWS_SECRET_ACCESS_KEY": "the-agents-own", "HF_TOKEN": "the-agents-own", "HARMLESS": "inherited"}


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with JobCluster(tmp_path_factory.mktemp("jobs")) as cluster:
        flags = ("--image", "pytorch/*", "--gpu", "4=1Gi", "--gpu", "6=1Gi")
        cluster.add_agents(2, *flags, env=AGENT_VARIABLES | {"ROOST_TOKEN": cluster.scheduler.token})
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two agents, each with 2 CPUs, 1 GiB and two GPUs. Every test ends by proving that its jobs leave nothing."""
    yield shared_cluster
    shared_cluster.clear()
    shared_cluster.assert_no_harm()


@pytest.fixture
def own_cluster(tmp_path):
    """No agents yet."""
    with JobCluster(tmp_path) as cluster:
        yield cluster
        cluster.assert_no_harm()
