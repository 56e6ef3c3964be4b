"""One process of a local cluster."""

import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from roost_agent.backends.output import ServerOutput
from roost_common.processes import ProcessGroup, describe_exit

# The very `roost` that is running, whatever PATH holds.
ROOST = (sys.executable, "-P", str(Path(sys.argv[0]).absolute()))

_STOP_SECONDS = 4
_LONGEST_PAUSE = 30
_HEALTHY_SECONDS = 60


class Member:
    """`roost ARGUMENTS`, with its output in `log`."""

    def __init__(self, name: str, arguments: list[str], env: Mapping[str, str], log: Path) -> None:
        self.name, self._log = name, log
        self._command, self._env = [*ROOST, *arguments], env
        self._pause = 0
        self.start()

    def start(self) -> None:
        self.process = ProcessGroup(self._command, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._output = ServerOutput(self.process, self._log)
        self._started = time.monotonic()
        self._restart_at: float | None = None

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def cause_of_death(self) -> str:
        last_line = self._output.last_line()
        if last_line.startswith("error: "):
            return f"{self.name} stopped: {last_line.removeprefix('error: ')}"
        status = self.process.wait()
        return f"{self.name} {describe_exit(status)}" + (f": {last_line}" if status > 0 else "")

    def revive(self) -> str | None:
        """Starts it again if it has died, with longer pauses if it keeps dying. Gives the news of each death once."""
        if self.process.running:
            return None
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self.start()
            return None
        pause = 0 if now - self._started > _HEALTHY_SECONDS else self._pause
        self._restart_at, self._pause = now + pause, min(2 * pause or 1, _LONGEST_PAUSE)
        return f"{self.cause_of_death()}; starting it again" + (f" in {pause} s" if pause else "")


def stop(members: Iterable[Member]) -> None:
    """Stops them side by side, and kills those that take too long."""
    processes = [member.process for member in members]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for process in processes:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            process.kill()
            process.wait()
