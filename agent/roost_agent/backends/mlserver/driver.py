"""How to start MLServer, and how to learn what it was doing when it died."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import NoReturn

from roost_agent.artifacts.store import ARTIFACT, copy_named, models_folder
from roost_agent.backends import ports
from roost_agent.backends.interface import Activity, Connection, Endpoint
from roost_agent.backends.mlserver import model_settings
from roost_agent.backends.mlserver.connection import MLServerConnection
from roost_agent.backends.mlserver.environment import mlserver_python
from roost_agent.wire import Assignment
from roost_common.errors import RoostError
from roost_common.processes import environment_without_token

# The code that runs inside MLServer.
_GUEST = Path(__file__).with_name("guest")


class MLServerDriver:
    capabilities = ("mlserver", "python", "sklearn", "xgboost", "lightgbm")

    def __init__(self, models: Path, suffix: str = "") -> None:
        self._models = models
        self._activity_file = models / f".activity{suffix}"

    def share_runtime(self) -> None:
        """`mlserver start FOLDER` imports from FOLDER, which is how a plain MLServer finds Roost's runtime."""
        try:
            shutil.copytree(
                _GUEST / "roost_mlserver",
                self._models / "roost_mlserver",
                ignore=shutil.ignore_patterns("__pycache__"),
                copy_function=shutil.copyfile,
                dirs_exist_ok=True,
            )
        except OSError as error:
            raise RoostError(f"cannot write to {self._models}: {error}") from None

    def command(self, endpoint: Endpoint) -> list[str | Path]:
        # -E and -s keep the agent's own libraries, and the user's, out of the server.
        arguments = [str(self._models), self._activity_file.name, *map(str, endpoint)]
        return [mlserver_python(), "-Esu", _GUEST / "start_mlserver.py", *arguments]

    def connect(self, endpoint: Endpoint) -> Connection:
        return MLServerConnection(endpoint)

    def prepare(self, assignment: Assignment, folder: Path) -> None:
        model_settings.write(assignment, folder)

    def content(self, assignment: Assignment, folder: Path) -> Path:
        return model_settings.content_folder(folder / ARTIFACT, assignment.model.modelSpec)

    def loads_without_pausing(self, folder: Path) -> bool:
        return model_settings.is_of_a_known_kind(folder)

    def activity(self) -> Activity:
        try:
            running, _, busy = self._activity_file.read_text(errors="replace").partition("\n")[0].partition("|")
        except OSError:
            return Activity()
        return Activity(copy_named(running), frozenset(filter(None, map(copy_named, busy.split()))))

    def forget_activity(self) -> None:
        with contextlib.suppress(OSError):
            os.truncate(self._activity_file, 0)


def become_mlserver(work_dir: Path, endpoint: Endpoint) -> NoReturn:
    """Replaces this process with the server that an agent would start, for an agent to attach to."""
    ports.require_free(endpoint.host, endpoint.http_port)
    ports.require_free(endpoint.host, endpoint.grpc_port)
    command = MLServerDriver(models_folder(work_dir)).command(endpoint)
    os.chdir(work_dir)
    os.execve(command[0], tuple(command), environment_without_token())
