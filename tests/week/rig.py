"""A real cluster, driven through the command line as a team would."""

import os
import subprocess

import pytest
import yaml

from tests.placement.rig import Cluster
from tests.support.models import ROWS
from tests.support.processes import ROOST
from tests.support.waiting import until


def times(factor):
    """What `python_model` answers with that factor."""
    return pytest.approx([sum(row) * factor for row in ROWS])


def manifest(path, name, uri, kind="python", labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    spec = {"storageUri": str(uri), "requirements": [kind], "replicas": 2} | spec
    document = {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "Model", "metadata": metadata, "spec": spec}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(document))
    return path


class Team(Cluster):
    @property
    def env(self):
        return os.environ | self.scheduler.client_env | {"ROOST_GATEWAY": self.gateway, "COLUMNS": "400"}

    def roost(self, *arguments, status=0):
        """All that the command prints."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        result = subprocess.run([ROOST, *map(str, arguments)], env=self.env, check=False, **pipes)
        assert result.returncode == status, result.stdout
        return result.stdout

    def deploy(self, folder, name, uri, status=0, **spec):
        file = manifest(folder / f"{name}.yaml", name, uri, **spec)
        return self.roost("apply", "-f", file, "--wait", "--timeout", "90s", status=status)

    def version(self, name):
        return self.scheduler.statuses()[name].version

    def copies(self, name, status=None):
        """What each copy of the newest version answers, asked past the gateway."""
        status = status or self.scheduler.statuses()[name]
        serving = [index for index, copy in status.modelReplicaState.items() if copy.state == copy.Available]
        return [self.agents[index].predict(name, status.servedAs or status.version) for index in serving]

    def holders(self, name):
        return [self.agents[index] for index in self.scheduler.statuses()[name].modelReplicaState]

    def settles(self, name, count=2):
        """The answers of that many copies, once there are that many."""
        return until(
            lambda: len(answers := self.copies(name)) == count and all(answers) and answers, "its copies serve"
        )
