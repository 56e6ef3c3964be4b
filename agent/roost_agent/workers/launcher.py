"""The agent's end of the keeper, the process that forks guards."""

import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from roost_agent.artifacts.secrets import environment_without_credentials
from roost_agent.workers.guard.keeper import REQUEST

_PYTHON = (sys.executable, "-E", "-S", "-X", "utf8")
_BUSY_SECONDS = 1


class Launcher:
    def __init__(self, workshop: Path) -> None:
        self._workshop = workshop
        self._keeper = self._start_keeper()

    def launch(self, worker: int, files: Sequence[int]) -> None:
        """Hands `files` to a new guard. If none comes of it, they are closed, just as when a guard ends."""
        try:
            socket.send_fds(self._keeper, [REQUEST.pack(worker)], files)
        except OSError:
            self.close()
            self._keeper = self._start_keeper()
            socket.send_fds(self._keeper, [REQUEST.pack(worker)], files)

    def close(self) -> None:
        """The keeper ends with its last guard."""
        self._keeper.close()

    def _start_keeper(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        ours.settimeout(_BUSY_SECONDS)
        with theirs, (self._workshop / "guards.log").open("ab") as log:
            # It shares no stream with the agent: whoever reads those to their end must not wait for workers.
            keeper = subprocess.Popen(
                [*_PYTHON, "-m", "guard", self._workshop, str(theirs.fileno())],
                cwd=Path(__file__).parent,
                env=environment_without_credentials(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=keeper.wait, daemon=True).start()
        return ours
