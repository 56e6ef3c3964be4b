import pytest

from tests.placement.rig import Cluster


@pytest.fixture(scope="module")
def shared_cluster(kind, tmp_path_factory):
    """One replica of the module's `kind`."""
    with Cluster(tmp_path_factory.mktemp(kind.backend), kind.flags) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.clear()


@pytest.fixture
def agent(cluster):
    return cluster.agents[0]
