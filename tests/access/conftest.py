import pytest

from tests.access.rig import Authority
from tests.support.processes import SchedulerProcess


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    with SchedulerProcess(tmp_path_factory.mktemp("access")) as scheduler:
        yield scheduler


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority") / "tls")


@pytest.fixture(scope="session")
def mutual(tmp_path_factory, authority):
    """A scheduler that requires a certificate of every caller."""
    flags = [*authority.scheduler_flags(mutual=True), "--tls-role", "seldon-agents=agent"]
    with SchedulerProcess(tmp_path_factory.mktemp("mutual"), *flags) as scheduler:
        yield scheduler
