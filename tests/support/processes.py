"""Real `roost` processes on loopback."""

import contextlib
import itertools
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.waiting import until

ROOST = str(Path(sys.executable).with_name("roost"))

# Below the range that the kernel hands out, so that no outgoing connection takes a port while its owner restarts.
_PORTS = itertools.cycle(range(10_000 + os.getpid() % 100 * 200, 10_200 + os.getpid() % 100 * 200))


def free_port():
    for port in _PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError


def free_port_pair():
    """The first of two in a row."""
    first = free_port()
    while (second := free_port()) != first + 1:
        first = second
    return first


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class RoostProcess:
    """`roost ARGUMENTS`, with its output in `log`. As a context manager it ends with all its children."""

    def __init__(self, *arguments, log, env=None):
        self.command, self.log, self.env = [ROOST, *map(str, arguments)], log, env or {}
        self.start()

    def start(self):
        with self.log.open("a") as output:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=os.environ | self.env
            )

    @property
    def output(self):
        return self.log.read_text()

    def children(self):
        try:
            return psutil.Process(self.process.pid).children(recursive=True) if self.process.poll() is None else []
        except psutil.NoSuchProcess:
            return []

    def kill(self):
        """`kill -9` of this process alone."""
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        children = self.children()
        self.kill()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()


class SchedulerProcess(RoostProcess):
    """A scheduler with its state under `folder`. `start` returns once it listens, on the same port each time."""

    def __init__(self, folder, *flags, env=None):
        self.port, self.state_dir = free_port(), folder / "state"
        self.address = f"127.0.0.1:{self.port}"
        arguments = ["scheduler", "--listen", self.address, "--state-dir", self.state_dir, *flags]
        super().__init__(*arguments, log=folder / "scheduler.log", env=env)

    def start(self):
        super().start()
        until(lambda: self.process.poll() is not None or listens(self.port), "the scheduler listens")
        assert self.process.poll() is None, self.output

    @property
    def token(self):
        return (self.state_dir / "token").read_text().strip()

    @property
    def client_env(self):
        """What points a CLI, an agent or a gateway at this scheduler."""
        return {"ROOST_SCHEDULER": self.address, "ROOST_STATE_DIR": str(self.state_dir)}


class SharingScheduler(SchedulerProcess):
    """One of the schedulers of a PostgreSQL database. The URL is in its variables unless it is among `flags`."""

    def __init__(self, folder, url, *flags):
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder, *flags, env={"ROOST_DATABASE": url} if url else None)
