"""A worker's folder: all that its guard and the agent, or a later agent, know of each other."""

import json
import os
from pathlib import Path
from typing import NamedTuple

_ENDING_BYTES = 4096
_ERROR_LENGTH = 300  # Even with every character escaped, it fits.

# What the agent writes to a guard.
STOP = b"s"
EVICT = b"e"  # Stop, through no fault of the worker's.
KILL = b"k"


class Plan(NamedTuple):
    command: list[str]
    variables: dict[str, str]
    working_dir: str
    grace_seconds: float


class Ending(NamedTuple):
    state: str  # The name of a WorkerReport.State.
    exit_code: int = 0
    error: str = ""


def lost(why: str) -> Ending:
    return Ending("LOST", error=why)


def unstartable(why: str) -> Ending:
    return Ending("UNSTARTABLE", error=why)


class WorkerFolder:
    def __init__(self, workshop: Path, worker: int) -> None:
        self.path = workshop / str(worker)
        self.start = self.path / "start"  # The scheduler's order. Without it the folder is only litter.
        self.orders = self.path / "orders"  # A pipe to the guard.
        self.pulse = self.path / "pulse"  # A pipe from the guard: a byte once the command runs, and closed at its end.
        self.queue = self.path / "queue"
        self.logs = self.path / "logs"
        self.work = self.path / "work"
        self._plan = self.path / "plan"
        self._ending = self.path / "ending"

    def create(self, plan: Plan, start: bytes) -> None:
        for folder in (self.path, self.logs, self.work):
            folder.mkdir(mode=0o700)
        os.mkfifo(self.orders)
        os.mkfifo(self.pulse)
        self.queue.touch()
        self._ending.write_bytes(b" " * _ENDING_BYTES)  # A worker that fills the disk still has an exit code.
        self._plan.write_text(json.dumps(plan))
        self.start.write_bytes(start)

    def read_plan(self) -> Plan:
        return Plan(*json.loads(self._plan.read_bytes()))

    def write_ending(self, ending: Ending) -> None:
        with self._ending.open("r+") as file:
            file.write(json.dumps(ending._replace(error=ending.error[:_ERROR_LENGTH])))

    def read_ending(self) -> Ending | None:
        try:
            return Ending(*json.loads(self._ending.read_bytes()))
        except (OSError, ValueError):
            return None
