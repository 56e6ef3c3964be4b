"""Renews the workers' lease for as long as the agent can be sure that its stream is open."""

import contextlib
from pathlib import Path

from roost_agent.workers.guard.lease import LeaseFile, now
from roost_common import transport

_FREEZE_SECONDS = 2
_SECONDS_TO_NOTICE = transport.KEEPALIVE_SECONDS + transport.PING_TIMEOUT_SECONDS + 1


class Lease:
    def __init__(self, workshop: Path, seconds: float) -> None:
        self._file = LeaseFile(workshop)
        self._seconds = seconds
        self._connected = False
        self._hello_at = self._ticked_at = now()
        self._doubt_until = 0.0
        self._open_at: float | None = None

    def note_hello(self) -> None:
        self._hello_at = self._ticked_at = now()
        self._doubt_until = 0

    def set_connected(self, connected: bool) -> None:
        self._connected = connected
        if connected:  # The answer may have lain unread for long, but it is younger than the hello.
            self._open_at = self._hello_at

    def tick(self) -> None:
        """Call it at least once a second."""
        moment = now()
        # An agent that was frozen believes in a stream that the scheduler gave up long ago, until a keepalive fails.
        if moment - self._ticked_at > _FREEZE_SECONDS:
            self._doubt_until = moment + _SECONDS_TO_NOTICE
        self._ticked_at = moment
        if self._connected and moment >= self._doubt_until:
            self._open_at = moment

    def publish(self) -> None:
        if self._open_at is not None:
            with contextlib.suppress(OSError):  # The lease then lapses, which is safe.
                self._file.write(self._open_at + self._seconds)

    def close(self) -> None:
        self._file.close()
