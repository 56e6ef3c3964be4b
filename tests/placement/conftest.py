import pytest

from tests.placement.rig import Cluster
from tests.support.models import trained


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    """Two replicas, which a selector on `side` tells apart. The left one has GPUs."""
    left = ["--memory", "200Mi", "--label", "side=left", "--gpu", "0=8Gi", "--gpu", "3=8Gi"]
    right = ["--memory", "200Mi", "--label", "side=right", "--no-gpus"]
    with Cluster(tmp_path_factory.mktemp("placement"), left, right) as cluster:
        trained("sklearn")
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.clear()
