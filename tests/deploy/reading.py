"""What the deployment files say, and whether the real CLI understands it."""

import json
import os
import re
import shlex
import subprocess
from unittest import mock

import typer.main
import yaml

from roost.cli.main import app
from tests.local.rig import REPOSITORY

DEPLOY = REPOSITORY / "deploy"
UNITS = sorted((DEPLOY / "systemd").glob("*.service"))

_CLI = typer.main.get_command(app)


def parse(words, variables=None):
    """The settings that a `roost` command line comes to. It runs nothing, and raises if a word is not understood."""
    program, *words = words
    assert program.endswith("roost")
    command = _CLI
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    assert command is not _CLI, f"no such command: {words}"
    with mock.patch.dict(os.environ, variables or {}):
        return command.make_context(command.name, words).params


def known_variables(command=_CLI):
    own = {parameter.envvar for parameter in command.params}
    return own.union(*map(known_variables, getattr(command, "commands", {}).values()))


def compose_services(variables):
    """As configured by the file `variables`, in place of any .env in the checkout."""
    command = ["docker-compose", "--env-file", variables, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=REPOSITORY))["services"]


def built_manifests():
    return subprocess.check_output(["kubectl", "kustomize", DEPLOY / "kubernetes"], text=True)


class Manifests:
    def __init__(self, text):
        self.text = text
        self.objects = list(yaml.safe_load_all(text))
        self.workloads = {each["metadata"]["name"]: each for each in self.of_kind("StatefulSet", "Deployment")}

    def of_kind(self, *kinds):
        return [each for each in self.objects if each["kind"] in kinds]

    def pod(self, name):
        return self.workloads[name]["spec"]["template"]["spec"]

    def containers(self):
        """Each container, by its name, with its pod."""
        pods = map(self.pod, self.workloads)
        return {
            each["name"]: (each, pod) for pod in pods for each in [*pod.get("initContainers", ()), *pod["containers"]]
        }

    def launch(self, container, given):
        """A container's command and variables. `given` has the values that come from the pod; a Secret's are blank."""
        maps = {each["metadata"]["name"]: each["data"] for each in self.of_kind("ConfigMap")}
        variables = {}
        for source in container.get("envFrom", ()):
            variables |= maps[source["configMapRef"]["name"]] if "configMapRef" in source else {}
        variables |= {
            each["name"]: each.get("value") or given.get(each["name"], "") for each in container.get("env", ())
        }
        command = [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in container["command"]]
        return command, variables


def unit_values(unit, key):
    """The words of every line of a systemd unit that sets `key`."""
    return [word for line in re.findall(rf"^{key}=(.*)", unit.read_text(), re.MULTILINE) for word in shlex.split(line)]
