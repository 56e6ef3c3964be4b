"""docker-compose.yml, as far as it can be tried with no Docker engine."""

import contextlib
import json
import os
import re
import shlex

import pytest

from roost_common.processes import ProcessGroup
from tests.deploy.reading import compose_services
from tests.local.rig import REPOSITORY, Terminal, shell_blocks
from tests.support.agents import START_PATIENCE
from tests.support.processes import free_port
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def services():
    return compose_services(os.devnull)


def port_with_a_free_neighbour():
    while (port := free_port()) + 1 != free_port():
        pass
    return port


class Container:
    """A service as a local process. Its hosts and ports are moved to loopback, and its volumes under `folder`."""

    def __init__(self, name, service, ports, folder):
        self._name, self._service, self._ports = name, service, ports
        self._paths = {mount["target"]: str(folder / mount["source"]) for mount in service["volumes"]}
        for mount in service["volumes"]:
            (folder / mount["source"]).mkdir(exist_ok=True)
        self.log = folder / f"{name}.log"
        self.shell = Terminal(folder, {key: self.mapped(value) for key, value in service["environment"].items()})

    def mapped(self, text):
        def address(match):
            return f"127.0.0.1:{self._ports[self._name if match[1] == '0.0.0.0' else match[1], match[2]]}"

        text = re.sub(r"([\w.-]+):(\d{4})\b", address, text)
        return re.sub(r"(?<![\w/])/(state|work|models)\b", lambda match: self._paths.get(match[0], "/dev/null"), text)

    def start(self):
        with self.log.open("a") as log:
            command = [self.mapped(word) for word in self._service["command"]]
            self.process = ProcessGroup(command, env=self.shell.env, stdout=log, stderr=log)
        return self.process

    def is_healthy(self):
        kind, *words = self._service["healthcheck"]["test"]
        words = [self.mapped(word) for word in words]
        return self.shell.attempt(words[0] if kind == "CMD-SHELL" else shlex.join(words)).returncode == 0

    def await_health(self):
        until(lambda: not self.process.running or self.is_healthy(), f"{self._name} is healthy", START_PATIENCE)
        assert self.process.running, self.log.read_text()


def test_ports_are_published_on_loopback_only(services):
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert sorted((port["host_ip"], port["target"]) for port in published) == [("127.0.0.1", 9000), ("127.0.0.1", 9004)]


def test_only_the_scheduler_writes_the_state_and_no_model_sees_it(services):
    read_only = {
        name: mount.get("read_only", False)
        for name, service in services.items()
        for mount in service["volumes"]
        if mount["source"] == "state"
    }
    assert read_only == {"scheduler": False, "gateway": True, "agent-0": True, "agent-1": True}


def test_its_commands_and_health_checks_make_a_cluster_with_no_manual_step(services, tmp_path):
    ports = {
        (name, port): port_with_a_free_neighbour()
        for name, service in services.items()
        for port in re.findall(r"--listen 0\.0\.0\.0:(\d+)", " ".join(service["command"]))
    }
    containers = {name: Container(name, service, ports, tmp_path) for name, service in services.items()}
    assert not any(container.is_healthy() for container in containers.values())
    with contextlib.ExitStack() as running:
        for container in containers.values():
            running.callback(container.start().kill)
        for container in containers.values():
            container.await_health()

        scheduler = containers["scheduler"]
        _, use = shell_blocks("docs/running.md", "Docker Compose")
        in_scheduler = f"ROOST_STATE_DIR={scheduler.mapped('/state')} roost"
        host = Terminal(REPOSITORY, scheduler.shell.env | {"ROOST_STATE_DIR": str(tmp_path / "no state")})
        output = host.run(use.replace("docker compose exec -T scheduler roost", in_scheduler))
        assert json.loads(output[output.index("{") :])["outputs"][0]["data"] == [2, 4, 6]

        containers["agent-1"].process.kill()
        until(lambda: not containers["agent-1"].is_healthy(), "a dead agent's check fails")
        assert containers["agent-0"].is_healthy()
