"""How to start MLServer, and how to learn what it was doing when it died."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import NamedTuple, NoReturn

from roost_agent.artifacts.inventory import ARTIFACT
from roost_agent.artifacts.secrets import environment_without_credentials
from roost_agent.artifacts.store import copy_named, models_folder
from roost_agent.backends import ports
from roost_agent.backends.interface import Activity, Connection, Driver, Endpoint
from roost_agent.backends.mlserver import model_settings
from roost_agent.backends.mlserver.connection import MLServerConnection
from roost_agent.backends.mlserver.environment import mlserver_python
from roost_agent.backends.mlserver.kinds import GUEST, STANDARD_KINDS
from roost_agent.wire import Assignment
from roost_common.errors import RoostError


class Setup(NamedTuple):
    python: Path | None = None  # None is Roost's pinned environment.
    capabilities: tuple[str, ...] = ("mlserver", "python", *STANDARD_KINDS)
    workers: int = 0


_STANDARD = Setup()


class MLServerDriver(Driver):
    def __init__(self, models: Path, suffix: str = "", setup: Setup = _STANDARD) -> None:
        self.capabilities = setup.capabilities
        self._setup = setup
        self._models = models
        # The server's own note, and then each worker's.
        self._notes = [models / f".activity{suffix}"]
        self._notes += [models / f".activity{suffix}+{number + 1}" for number in range(setup.workers)]

    def share_runtime(self) -> None:
        """`mlserver start FOLDER` imports from FOLDER, which is how a plain MLServer finds Roost's runtime."""
        try:
            shutil.copytree(
                GUEST / "roost_mlserver",
                self._models / "roost_mlserver",
                ignore=shutil.ignore_patterns("__pycache__"),
                copy_function=shutil.copyfile,
                dirs_exist_ok=True,
            )
        except OSError as error:
            raise RoostError(f"cannot write to {self._models}: {error}") from None

    def command(self, endpoint: Endpoint) -> list[str | Path]:
        # -E and -s keep the agent's own libraries, and the user's, out of the server.
        arguments = [str(self._models), self._notes[0].name, *map(str, endpoint), str(self._setup.workers)]
        return [self._setup.python or mlserver_python(), "-Esu", GUEST / "start_mlserver.py", *arguments]

    def connect(self, endpoint: Endpoint) -> Connection:
        return MLServerConnection(endpoint)

    def prepare(self, assignment: Assignment, folder: Path) -> None:
        model_settings.write(assignment, folder)

    def content(self, assignment: Assignment, folder: Path) -> Path:
        return model_settings.content_folder(folder / ARTIFACT, assignment.model.modelSpec)

    def needs_a_turn(self, folder: Path) -> bool:
        """The server sees a known kind's load through before it starts another, so the next may be sent at once."""
        return not model_settings.is_of_a_known_kind(folder)

    def activity(self) -> Activity:
        each = [_read_note(note) for note in self._notes]
        running = {activity.running for activity in each if activity.running}
        busy = frozenset(running).union(*(activity.busy for activity in each))
        return Activity(running.pop() if len(running) == 1 else None, busy)

    def forget_activity(self) -> None:
        for note in self._notes:
            with contextlib.suppress(OSError):
                os.truncate(note, 0)


def _read_note(note: Path) -> Activity:
    try:
        running, _, busy = note.read_text(errors="replace").partition("\n")[0].partition("|")
    except OSError:
        return Activity()
    return Activity(copy_named(running), frozenset(filter(None, map(copy_named, busy.split()))))


def become_mlserver(work_dir: Path, endpoint: Endpoint, python: Path) -> NoReturn:
    """Replaces this process with the server that an agent would start, for an agent to attach to."""
    ports.require_free(endpoint.host, endpoint.http_port)
    ports.require_free(endpoint.host, endpoint.grpc_port)
    command = MLServerDriver(models_folder(work_dir), setup=Setup(python)).command(endpoint)
    os.chdir(work_dir)
    os.execve(command[0], tuple(command), environment_without_credentials())
