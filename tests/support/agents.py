"""Real `roost agent` processes, and MLServers for them to attach to."""

import contextlib
import json
import os
import subprocess

import psutil

from roost_agent.backends.mlserver.environment import mlserver_python
from roost_common.processes import ProcessGroup
from tests.support.models import predict
from tests.support.processes import RoostProcess, free_port
from tests.support.waiting import until

# An MLServer's start is seconds of work for a core, and the first one also compiles its libraries.
START_PATIENCE = 90


class AgentProcess(RoostProcess):
    """An agent of `scheduler`, with its work folder and log under `folder`. Call `connected` to wait for it."""

    def __init__(self, scheduler, folder, *flags, server="pool", replica=0, env=None):
        self.work_dir = folder / f"{server}-{replica}"
        folder.mkdir(parents=True, exist_ok=True)
        arguments = ["agent", "--server", server, "--replica", replica, "--work-dir", self.work_dir, *flags]
        super().__init__(*arguments, log=folder / f"{server}-{replica}.log", env=scheduler.client_env | (env or {}))

    def start(self):
        self._earlier_output = len(self.output) if self.log.exists() else 0
        super().start()

    def events(self, event):
        """The log entries since the last start whose text begins with `event`."""
        lines = self.output[self._earlier_output :].splitlines(keepends=True)
        entries = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]
        return [entry for entry in entries if entry["event"].startswith(event)]

    def connected(self, times=1):
        """Waits until the scheduler has taken this process's hello that many times."""
        until(
            lambda: self.process.poll() is not None or len(self.events("connected")) >= times,
            "the agent connects",
            START_PATIENCE,
        )
        assert self.process.poll() is None, self.output
        return self

    @property
    def address(self):
        """HOST:PORT of its inference server's HTTP side."""
        return "{host}:{http_port}".format(
            **[up for up in self.events("the inference server is up") if "gpus" not in up][-1]
        )

    def predict(self, name, version=1):
        return predict(self.address, f"{name}_{version}")

    def server_process(self, gpus=""):
        """The MLServer that it supervises on those devices, if one runs."""
        for child in self.children():
            with contextlib.suppress(psutil.Error):
                is_server = any(word.endswith("start_mlserver.py") for word in child.cmdline())
                if is_server and child.environ().get("CUDA_VISIBLE_DEVICES") == gpus:
                    return child
        return None

    def artifacts(self):
        """The names of the copies in its folder, half-written ones included."""
        names = {entry.name for entry in (self.work_dir / "models").iterdir()}
        return sorted(
            name for name in names if not name.startswith((".activity", ".cache", ".llamacpp", "roost_mlserver"))
        )

    def cached(self):
        """The names in its cache, those on their way out included."""
        return sorted(entry.name for entry in self.work_dir.glob("models/.cache/*"))


class PlainMLServer:
    """`mlserver start` on an agent's models folder, told nothing but where to listen. Give the agent its `flags`."""

    def __init__(self, work_dir, env=None):
        self.work_dir = work_dir
        http_port, grpc_port, metrics_port = free_port(), free_port(), free_port()
        self.flags = ("--attach", f"127.0.0.1:{http_port}", "--attach-grpc-port", grpc_port)
        ports = {"HTTP_PORT": http_port, "GRPC_PORT": grpc_port, "METRICS_PORT": metrics_port}
        self.env = {f"MLSERVER_{name}": str(value) for name, value in (ports | {"HOST": "127.0.0.1"}).items()}
        self.env |= env or {}
        (work_dir / "models").mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self):
        command = [mlserver_python().with_name("mlserver"), "start", self.work_dir / "models"]
        with (self.work_dir / "plain.log").open("a") as log:
            self.group = ProcessGroup(
                command, env=os.environ | self.env, cwd=self.work_dir, stdout=log, stderr=subprocess.STDOUT
            )

    def kill(self):
        self.group.kill()
        self.group.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def gone(process):
    """Whether a psutil process has ended. An orphan may linger as a zombie.

    A process reads as a zombie once its first thread has ended, but its sockets stay open until its last has.
    """
    try:
        return not process.is_running() or (process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1)
    except psutil.NoSuchProcess:
        return True
