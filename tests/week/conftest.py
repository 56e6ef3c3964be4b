import pytest

from tests.week.rig import Team


@pytest.fixture(scope="session")
def shared_team(tmp_path_factory):
    """Three replicas, which a selector on `seat` tells apart."""
    agents = [["--memory", "200Mi", "--no-gpus", "--label", f"seat={seat}"] for seat in "abc"]
    agents[0].append("--run-jobs")  # Its workshop must leave requests for other logs alone.
    with Team(tmp_path_factory.mktemp("week"), *agents) as team:
        yield team


@pytest.fixture
def team(shared_team):
    yield shared_team
    shared_team.clear()
