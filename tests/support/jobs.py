"""Jobs on a real scheduler and real agents."""

import contextlib
import itertools
import json
import signal
import sys
from pathlib import Path

import psutil

import roost
from tests.support.agents import AgentProcess, gone
from tests.support.processes import SchedulerProcess
from tests.support.waiting import PATIENCE, until

_NUMBERS = itertools.count(1)
_PUPPET = Path(__file__).parents[1] / "jobs" / "puppet.py"


def job(name, command, **spec):
    spec = {"command": list(map(str, command)), **spec}
    return {"apiVersion": "roost/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def pytorch_job(name, command, *, roles=None, grace=30, container=None, **run_policy):
    container = {"name": "pytorch", "command": list(map(str, command)), **(container or {})}
    template = {"spec": {"containers": [container], "terminationGracePeriodSeconds": grace}}
    roles = roles or {"Master": 1, "Worker": 1}
    specs = {role: {"replicas": replicas, "template": template} for role, replicas in roles.items()}
    spec = {"pytorchReplicaSpecs": specs, "runPolicy": run_policy}
    return {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": name}, "spec": spec}


def python(code, *arguments):
    return [sys.executable, "-S", "-c", code, *map(str, arguments)]


def worker_processes(folder):
    """Every process that the workers under `folder` have started."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if Path(process.environ().get("ROOST_WORKER_DIR", "/")).is_relative_to(folder):
                found.append(process)
    return found


def kill_workers(folder):
    """Their guards then end by themselves."""
    for process in worker_processes(folder):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


class Troupe:
    """The workers of one job, which run tests/jobs/puppet.py and do as the test says."""

    def __init__(self, folder):
        self.name = f"job-{next(_NUMBERS)}"
        self.stage = folder / self.name
        self.stage.mkdir()
        self.command = [sys.executable, str(_PUPPET), str(self.stage)]

    def job(self, **spec):
        return job(self.name, self.command, **spec)

    def pytorch_job(self, **details):
        return pytorch_job(self.name, self.command, **details)

    def lives(self):
        """What each process that ever started said of itself."""
        return [json.loads(path.read_text()) for path in self.stage.glob("life-*")]

    def alive(self):
        processes = []
        for life in sorted(self.lives(), key=lambda life: life["rank"]):
            with contextlib.suppress(psutil.NoSuchProcess):
                if not gone(process := psutil.Process(life["pid"])):
                    processes.append(process)
        return processes

    def running(self, workers, *, starts=None, patience=PATIENCE):
        """Waits until there have been `starts` in all and `workers` are alive, and returns those by rank."""

        def reached():
            return len(self.lives()) == (starts or workers) and len(alive := self.alive()) == workers and alive

        return until(reached, f"{workers} workers of {self.name} run", patience)

    def succeed(self):
        for process in self.alive():
            process.send_signal(signal.SIGUSR1)

    def fail(self, rank=0):
        """That worker exits with code 3."""
        self.alive()[rank].send_signal(signal.SIGUSR2)

    def set_queue(self, level):
        (self.stage / "next-queue").write_text(str(level))
        (self.stage / "next-queue").replace(self.stage / "queue")

    @property
    def ran_twice_at_once(self):
        return any(life["rivals"] for life in self.lives())


class JobCluster(contextlib.ExitStack):
    """A scheduler, agents that run jobs and load nothing, and a client."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.agents, self.troupes = folder, [], []
        self.callback(kill_workers, folder)
        self.scheduler = self.enter_context(SchedulerProcess(folder))
        self.client = self.enter_context(roost.Client(self.scheduler.address, state_dir=self.scheduler.state_dir))

    def add_agents(self, count, *flags, env=None):
        """Each has 2 CPUs and 1 GiB, unless `flags` say otherwise."""
        flags = ("--backend", "none", "--run-jobs", "--cpus", 2, "--memory", "1Gi", *flags)
        replicas = range(len(self.agents), len(self.agents) + count)
        added = [AgentProcess(self.scheduler, self.folder, *flags, replica=each, env=env) for each in replicas]
        self.agents += map(self.enter_context, added)
        return [agent.connected() for agent in added]

    def troupe(self):
        self.troupes.append(Troupe(self.folder))
        return self.troupes[-1]

    def restart_scheduler(self):
        self.scheduler.kill()
        self.scheduler.start()

    def reaches(self, name, state, patience=PATIENCE, **fields):
        def reached():
            status = self.client.job(name)
            return status.state == state and all(getattr(status, key) == fields[key] for key in fields) and status

        try:
            return until(reached, f"{name} is {state} with {fields}", patience)
        except AssertionError as error:
            error.add_note(f"it is {self.client.job(name).manifest()['status']}")
            raise

    def says(self, name, words, patience=PATIENCE):
        return until(lambda: words in (status := self.client.job(name)).reason and status, repr(words), patience)

    def has(self, name):
        return any(status.name == name for status in self.client.jobs())

    def output(self, name):
        """The lines of each worker, by rank."""
        lines = {}
        for line in itertools.chain.from_iterable(self.client.logs(name)):
            lines.setdefault(int(line.source.split()[-1]), []).append(line.text)
        return lines

    def happenings(self, name):
        return [event.reason for event in self.client.events("job", name)]

    def worker_folders(self):
        return [path for agent in self.agents for path in agent.work_dir.glob("workers/[0-9]*")]

    def clear(self):
        """Deletes every job, and proves that nothing of them is left."""
        for status in self.client.jobs():
            with contextlib.suppress(roost.NotFound):
                self.client.delete("job", status.name)
        until(lambda: not self.client.jobs(), "every job has gone")
        until(lambda: not self.worker_folders(), "every worker's folder has gone")
        assert not worker_processes(self.folder)

    def assert_no_harm(self):
        assert not any(troupe.ran_twice_at_once for troupe in self.troupes)
        for process in (self.scheduler, *self.agents):
            assert "Traceback" not in process.output
            assert '"level": "error"' not in process.output
        for log in self.folder.glob("*/workers/guards.log"):
            assert log.read_text() == ""
