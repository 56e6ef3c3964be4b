"""Runs one worker: keeps its output, holds it to the lease, and notes how it ended once nothing of it is left."""

import contextlib
import errno
import math
import os
import select
import signal
import subprocess
import sys

from . import family
from .folder import EVICT, KILL, STOP, Ending, WorkerFolder, lost, unstartable
from .lease import LeaseFile, now
from .output import OutputWriter

_LONGEST_WAIT = 1  # A wait does not count the time that the machine sleeps.
_KILL_AGAIN_SECONDS = 0.05
_PASSING_ERRORS = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ETXTBSY)
_LAPSED = lost("its lease lapsed while its agent was out of touch with the scheduler")


class Guard:
    def __init__(self, folder: WorkerFolder, lease: LeaseFile, orders: int, pulse: int) -> None:
        self._folder, self._lease, self._orders, self._pulse = folder, lease, orders, pulse
        self._plan = folder.read_plan()
        self._output = OutputWriter(folder.logs)
        self._signals = family.signal_pipe(signal.SIGCHLD, signal.SIGTERM)
        self._ending: Ending | None = None
        self._kill_at = math.inf

    def run(self) -> None:
        family.adopt_orphans()
        ending = _LAPSED if self._lease.seconds_left() <= 0 else self._start() or self._watch()
        with contextlib.suppress(OSError):
            self._folder.write_ending(ending)

    def _start(self) -> Ending | None:
        plan = self._plan
        self._printed, printer = os.pipe()
        tripwire, _held_until_this_process_ends = os.pipe()
        try:
            self._command = subprocess.Popen(
                plan.command,
                env=os.environ | plan.variables,
                cwd=plan.working_dir,
                stdin=subprocess.DEVNULL,
                stdout=printer,
                stderr=printer,
                pass_fds=[tripwire],
                start_new_session=True,
            )
        except OSError as error:
            what = "use the working folder" if error.filename == plan.working_dir else "run the command"
            problem = f"cannot {what} {error.filename or plan.command[0]!r}: {error.strerror}"
            return lost(problem) if error.errno in _PASSING_ERRORS else unstartable(problem)
        except ValueError as error:
            return unstartable(f"cannot run the command {plan.command[0]!r}: {error}")
        family.arm_tripwire(tripwire, self._command.pid)
        os.set_blocking(self._printed, False)  # `printer` stays open here, so the pipe never reads as ended.
        with contextlib.suppress(BrokenPipeError):
            os.write(self._pulse, b".")
        return None

    def _watch(self) -> Ending:
        while self._reap():
            ready, _, _ = select.select([self._printed, self._orders, self._signals], [], [], self._keep_time())
            if self._printed in ready:
                self._copy_output()
            if self._orders in ready:
                self._obey(os.read(self._orders, 4096))
            if self._signals in ready and signal.SIGTERM in os.read(self._signals, 4096):
                self._stop(lost("its guard was told to end"))
        self._copy_output()
        return self._ending or Ending("EXITED", self._command.returncode)

    def _reap(self) -> bool:
        """Says whether any process of the worker is left."""
        codes, any_left = family.reap()
        if (code := codes.get(self._command.pid)) is not None and self._command.returncode is None:
            if sys.platform != "linux":  # The last moment at which what it left behind can be found.
                self._signal(signal.SIGKILL)
            self._command.returncode = code
            if any_left:
                self._stop()
        return any_left

    def _keep_time(self) -> float:
        """Does what is due, and says how long the next wait may be."""
        if now() >= self._kill_at:
            self._signal(signal.SIGKILL)
            return _KILL_AGAIN_SECONDS
        if (lease := self._lease.seconds_left()) <= 0:
            self._stop(_LAPSED)
        return max(0, min(_LONGEST_WAIT, self._kill_at - now(), lease if lease > 0 else math.inf))

    def _obey(self, orders: bytes) -> None:
        if STOP in orders:
            self._stop()
        if EVICT in orders:
            self._stop(lost("its agent was stopped"))
        if KILL in orders:
            self._kill_at = now()

    def _stop(self, ending: Ending | None = None) -> None:
        """The first cause stands. With no `ending`, the command's exit code is the ending."""
        if self._kill_at == math.inf:
            self._ending, self._kill_at = ending, now() + self._plan.grace_seconds
            self._signal(signal.SIGTERM)

    def _signal(self, number: int) -> None:
        # Once the command is reaped, its number may pass to a stranger.
        own = {self._command.pid} if self._command.returncode is None else set()
        family.signal_groups(own | family.descendant_groups(), number)

    def _copy_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._output.write(os.read(self._printed, 2**20))
