import pytest

from tests.api.cluster import Cluster, fresh
from tests.support.processes import SchedulerProcess
from tests.support.scripted import LinkAgent, SeldonAgent


@pytest.fixture(scope="session")
def shared_scheduler(tmp_path_factory):
    with SchedulerProcess(tmp_path_factory.mktemp("api"), "--log-level", "debug") as scheduler:
        yield scheduler


@pytest.fixture
async def cluster(shared_scheduler):
    """On a scheduler that each test leaves empty for the next."""
    logged = len(shared_scheduler.output)
    cluster = Cluster(shared_scheduler)
    yield cluster
    await cluster.clear()
    await cluster.close()
    assert "Traceback" not in shared_scheduler.output[logged:]


@pytest.fixture(params=[LinkAgent, SeldonAgent], ids=["link", "seldon"])
def either_protocol(request, cluster):
    cluster.agent_class = request.param


@pytest.fixture
async def own_cluster(tmp_path):
    """On a scheduler that the test may kill."""
    with SchedulerProcess(tmp_path) as scheduler:
        cluster = Cluster(scheduler)
        yield cluster
        await cluster.close()
    assert "Traceback" not in scheduler.output


@pytest.fixture
def iris():
    return fresh("iris")
