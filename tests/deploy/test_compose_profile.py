"""The `standby` profile of docker-compose.yml. tests/local tries the rest."""

import pytest

from tests.deploy.reading import compose_services, known_variables, parse
from tests.local.rig import Terminal, shell_blocks

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    (steps,) = shell_blocks("docs/operations.md", "Compose with a standby")
    Terminal(folder, {}).run(steps.splitlines()[0])
    return compose_services(folder / ".env")


def test_two_schedulers_share_the_database_and_everyone_knows_both(services):
    postgres = services["postgres"]["environment"]
    url = "postgresql://{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres/{POSTGRES_USER}".format(**postgres)
    told = {name: service["environment"].get("ROOST_DATABASE") for name, service in services.items()}
    assert {name: value for name, value in told.items() if value} == {"scheduler": url, "standby": url}
    for name in services.keys() - {"postgres"}:
        assert services[name]["environment"]["ROOST_SCHEDULER"] == "scheduler:9004,standby:9004"


def test_the_database_is_not_root_and_not_published(services):
    assert services["postgres"]["user"] == "postgres"
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert sorted(f"{port['host_ip']}:{port['published']}" for port in published) == [
        f"127.0.0.1:{port}" for port in (9000, 9004, 9005)
    ]


def test_every_command_parses(services):
    for name in services.keys() - {"postgres"}:
        assert services[name]["environment"].keys() <= known_variables()
        assert parse(services[name]["command"], services[name]["environment"])


def test_without_the_profile_one_scheduler_keeps_its_own_store(tmp_path):
    (tmp_path / ".env").touch()
    services = compose_services(tmp_path / ".env")
    assert not services.keys() & {"postgres", "standby"}
    assert parse(services["scheduler"]["command"], services["scheduler"]["environment"])["database"] is None
    assert services["gateway"]["environment"]["ROOST_SCHEDULER"] == "scheduler:9004"
