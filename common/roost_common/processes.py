"""Child processes that cannot outlive their parent."""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any, Self

from roost_common.errors import RoostError

Stream = int | IO[Any] | None

# The guard leads the group and reads a pipe that only the parent can write to. However the parent ends, the kernel
# closes that pipe, and the guard kills the group. Linux's parent-death signal would miss the grandchildren.
_GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0")


class ProcessGroup:
    """A command and all that it starts. They end together: when the command exits, on `stop`, or with this process.

    The group is not the terminal's, so Ctrl-C reaches only the parent, which chooses how to stop it.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = None,
        stderr: Stream = None,
    ) -> None:
        nowhere = subprocess.DEVNULL
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, process_group=0)
        try:
            self.process = subprocess.Popen(
                command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr, process_group=self._guard.pid
            )
        except OSError as error:
            self._guard.communicate()
            raise RoostError(f"cannot start {command[0]}: {error.strerror}") from None
        self._status: Future[int] = Future()
        self._status.set_running_or_notify_cancel()  # So that a waiter who gives up does not cancel it for all.
        threading.Thread(target=self._reap, daemon=True).start()

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return not self._status.done()

    def wait(self, timeout: float | None = None) -> int:
        """The command's exit status, negative for a signal. Raises TimeoutError."""
        return self._status.result(timeout)

    async def ended(self) -> int:
        """`wait`, for asyncio."""
        return await asyncio.wrap_future(self._status)

    def terminate(self) -> None:
        self.process.terminate()

    def kill(self) -> None:
        self.process.kill()

    def stop(self, grace: float = 5) -> int:
        """Asks the command to end, and kills it if it has not after `grace` seconds."""
        self.terminate()
        try:
            return self.wait(grace)
        except TimeoutError:
            self.kill()
            return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _reap(self) -> None:
        status = self.process.wait()
        # The guard is not reaped yet, so the group's number cannot have passed to a stranger.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        self._status.set_result(status)


def describe_exit(status: int) -> str:
    """`exited with status 1`, `was killed by SIGSEGV`."""
    if status >= 0:
        return f"exited with status {status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def environment_without_token() -> dict[str, str]:
    """This process's variables, for a child that has no business with the scheduler."""
    withheld = ("ROOST_TOKEN", "ROOST_DATABASE", "ROOST_TLS_")
    return {name: value for name, value in os.environ.items() if not name.startswith(withheld)}
