import contextlib
import os

import pytest

from tests.api.cluster import Cluster
from tests.support.agents import AgentProcess
from tests.support.processes import SchedulerProcess


@pytest.fixture
async def cluster(tmp_path):
    with SchedulerProcess(tmp_path) as scheduler:
        cluster = Cluster(scheduler)
        yield cluster
        await cluster.close()
    assert "Traceback" not in scheduler.output


@pytest.fixture
def start_agent(cluster, tmp_path):
    """Starts real agents that load nothing."""
    with contextlib.ExitStack() as agents:

        def start(replica, *flags):
            flags = ("--backend", "none", *flags)
            agent = AgentProcess(cluster.scheduler, tmp_path, *flags, server=cluster.pool, replica=replica)
            return agents.enter_context(agent).connected()

        yield start


@pytest.fixture
def full_size():
    return os.environ.get("SOAK") == "1"
