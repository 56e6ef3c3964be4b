import pytest

from tests.web.rig import ProfiledAgent, WebCluster, WebScheduler


@pytest.fixture(scope="session")
def web_scheduler(tmp_path_factory):
    with WebScheduler(tmp_path_factory.mktemp("web")) as scheduler:
        yield scheduler


@pytest.fixture
async def cluster(web_scheduler):
    """On a scheduler that each test leaves empty for the next."""
    logged = len(web_scheduler.output)
    cluster = WebCluster(web_scheduler)
    cluster.agent_class = ProfiledAgent
    yield cluster
    await cluster.clear()
    await cluster.close()
    assert "Traceback" not in web_scheduler.output[logged:]
