"""One real scheduler and two real agents that load nothing, shared by the tests of the client and the CLI."""

import contextlib
import os
import subprocess

import pytest

import roost
from tests.support.agents import AgentProcess
from tests.support.processes import ROOST, SchedulerProcess
from tests.support.waiting import until

LOADS_NOTHING = ("--backend", "none", "--capability", "sklearn", "--memory", "1Gi")
RUNS_JOBS = ("--run-jobs", "--image", "*", "--cpus", "2")


class Cluster:
    def __init__(self, folder, scheduler):
        self.folder, self.scheduler = folder, scheduler
        self.client = roost.Client(scheduler.address, state_dir=scheduler.state_dir)

    def start(self, *arguments, **env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [ROOST, *arguments], text=True, env=os.environ | self.scheduler.client_env | env, **pipes
        )

    def run(self, *arguments, stdin="", **env):
        with self.start(*arguments, **env) as process:
            output, errors = process.communicate(stdin)
        return process.returncode, output, errors

    def ok(self, *arguments, **settings):
        code, output, errors = self.run(*arguments, **settings)
        assert (code, errors) == (0, "")
        return output

    def fails(self, *arguments, **settings):
        """The one line on standard error."""
        code, _, errors = self.run(*arguments, **settings)
        assert code != 0
        assert len(errors.splitlines()) == 1, errors
        return errors

    @staticmethod
    def manifest(kind, name, **spec):
        return {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}

    def model(self, name, **spec):
        return self.manifest("Model", name, **{"storageUri": "/models/a", "requirements": ["sklearn"]} | spec)

    @staticmethod
    def job(name, script, **spec):
        spec = {"command": ["sh", "-c", script], **spec}
        return {"apiVersion": "roost/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}

    def await_agents(self):
        until(lambda: [len(each.replicas) for each in self.client.servers() if each.name == "pool"] == [2], "both join")

    def deploy(self, name, **spec):
        return self.client.wait(self.client.apply(self.model(name, **spec)), timeout=30)[0]


@pytest.fixture(scope="package")
def running_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with contextlib.ExitStack() as stack:
        cluster = Cluster(folder, stack.enter_context(SchedulerProcess(folder)))
        stack.enter_context(cluster.client)
        for replica in range(2):
            stack.enter_context(AgentProcess(cluster.scheduler, folder, *LOADS_NOTHING, *RUNS_JOBS, replica=replica))
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    """With both agents connected, and with no job, model, experiment or cordon left by another test."""
    client = running_cluster.client
    running_cluster.await_agents()
    yield running_cluster
    client.uncordon("pool")
    for kind in ("job", "experiment", "model"):
        if names := [each.name for each in client.get(kind)]:
            client.delete(kind, *names)
            client.wait_deleted(kind, *names)
