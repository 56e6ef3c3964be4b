import pytest

from tests.standby.pair import Pair
from tests.support.postgres import PASSWORD, PostgresServer


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def pair(postgres, tmp_path):
    with Pair(tmp_path, postgres.new_database()) as pair:
        yield pair
    for scheduler in pair.schedulers:
        assert "Traceback" not in scheduler.output
        assert PASSWORD not in scheduler.output
