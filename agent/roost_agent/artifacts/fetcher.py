"""Fetches artifacts in child processes: a stuck download can be killed, and its libraries stay out of the agent."""

import asyncio
import contextlib
import json
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Self

from roost_agent.artifacts.destination import NO_SPACE
from roost_agent.artifacts.uris import redact
from roost_agent.tasks import Progress, Turnstile, brief_turn
from roost_common.errors import RoostError
from roost_common.processes import ProcessGroup, describe_exit, environment_without_token

STALL_SECONDS = 120

# A few workers get through small artifacts fastest. One that is slow gives up its place, so that it holds up nobody.
_QUICK_FETCHES = 3
_QUICK_SECONDS = 3
_ALL_FETCHES = 16
_IDLE_SECONDS = 30


class DiskFullError(RoostError):
    pass


class Fetcher:
    def __init__(self, stall_seconds: float = STALL_SECONDS) -> None:
        self._stall_seconds = stall_seconds
        self._all = Turnstile(_ALL_FETCHES)
        self._quick = asyncio.Semaphore(_QUICK_FETCHES)
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}

    async def fetch(self, uri: str, folder: Path, progress: Progress, unless_stamp: str = "", secret: str = "") -> None:
        try:
            await self.run("fetch", folder, progress, uri, unless_stamp, secret)
        except RoostError as error:
            raise type(error)(redact(f"cannot fetch {uri}", uri) + f": {redact(str(error), uri)}") from None

    async def run(self, errand: str, folder: Path, progress: Progress, *arguments: str) -> None:
        """Has one of roost_agent.artifacts.errands fill `folder`. Once this has ended, nothing writes there."""

        def advance() -> None:
            progress()
            self._all.advance()

        async with self._all.turn(progress), brief_turn(self._quick, _QUICK_SECONDS), self._worker() as worker:
            error = await worker.run([errand, str(folder), *arguments], advance, self._stall_seconds)
        if error:
            raise (DiskFullError if error.startswith(NO_SPACE) else RoostError)(error)

    def close(self) -> None:
        for worker in list(self._idle):
            self._retire(worker)

    @contextlib.asynccontextmanager
    async def _worker(self) -> AsyncIterator["_Worker"]:
        worker = self._take_idle() or await _Worker.start()
        try:
            yield worker
        finally:
            if worker.busy:
                worker.end()
                await worker.process.ended()
            else:
                self._idle[worker] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, worker)

    def _take_idle(self) -> "_Worker | None":
        while self._idle:
            worker, retirement = self._idle.popitem()
            retirement.cancel()
            if worker.process.running:
                return worker
            worker.end()
        return None

    def _retire(self, worker: "_Worker") -> None:
        self._idle.pop(worker).cancel()
        worker.end()


class _Worker:
    """The other end is roost_agent.artifacts.worker."""

    def __init__(self, process: ProcessGroup, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.process = process
        self.busy = False
        self._reader = reader
        self._writer = writer

    @classmethod
    async def start(cls) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            process = ProcessGroup(
                [sys.executable, "-P", "-m", "roost_agent.artifacts.worker"],
                env=environment_without_token(),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Storage libraries log signed URIs.
            )
        return cls(process, reader, writer)

    async def run(self, request: list[str], progress: Progress, stall_seconds: float) -> str | None:
        """What went wrong, if anything."""
        self.busy = True
        self._writer.write(json.dumps(request).encode() + b"\n")
        try:
            while (line := await self._read_line(stall_seconds)) == b"\n":
                progress()
        except TimeoutError:
            return f"nothing arrived for {stall_seconds:g} s"
        if not line:
            return f"the process that was fetching it {describe_exit(await self.process.ended())}"
        self.busy = False
        error: str | None = json.loads(line)
        return error

    def end(self) -> None:
        self.process.kill()
        self._writer.close()

    async def _read_line(self, patience: float) -> bytes:
        # Not wait_for, which on Python 3.11 swallows a cancellation that comes together with a line.
        try:
            async with asyncio.timeout(patience):
                return await self._reader.readline()
        except ConnectionError:
            return b""
