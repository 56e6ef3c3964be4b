"""Forks a guard for each worker, far quicker than a Python starts, and clears up after one that is killed."""

import contextlib
import os
import select
import signal
import socket
import struct
import sys
from pathlib import Path
from typing import NoReturn

from . import family
from .folder import WorkerFolder, lost
from .guard import Guard
from .lease import LeaseFile

# A worker's id. With it come the guard's ends of the orders and the pulse, then any claim on a port.
REQUEST = struct.Struct("Q")


class Keeper:
    def __init__(self, workshop: Path, agent: socket.socket) -> None:
        self._workshop = workshop
        self._agent = agent
        self._lease = LeaseFile(workshop)
        self._guards: set[int] = set()

    def run(self) -> None:
        """Returns once the agent and every guard have gone."""
        family.adopt_orphans()
        signals = family.signal_pipe(signal.SIGCHLD)
        sources = [signals, self._agent.fileno()]
        while self._reap() or len(sources) > 1:
            for source in select.select(sources, [], [])[0]:
                if source == signals:
                    os.read(signals, 4096)
                elif not self._take_request():
                    sources.remove(source)

    def _take_request(self) -> bool:
        request, files, _, _ = socket.recv_fds(self._agent, REQUEST.size, 3)
        if not request:
            return False
        folder = WorkerFolder(self._workshop, *REQUEST.unpack(request))
        try:
            self._guards.add(os.fork() or self._become_guard(folder, files))
        except OSError as error:
            with contextlib.suppress(OSError):
                folder.write_ending(lost(f"cannot start a process: {error.strerror}"))
        for file in files:
            os.close(file)
        return True

    def _become_guard(self, folder: WorkerFolder, files: list[int]) -> NoReturn:
        try:
            self._agent.close()
            os.setsid()
            Guard(folder, self._lease, orders=files[0], pulse=files[1]).run()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)

    def _reap(self) -> bool:
        """Says whether any child is left. One that is not a guard has lost its own."""
        codes, any_left = family.reap()
        if any(code or pid not in self._guards for pid, code in codes.items()):
            family.signal_groups(family.descendant_groups(sparing=self._guards), signal.SIGKILL)
        self._guards -= codes.keys()
        return any_left
