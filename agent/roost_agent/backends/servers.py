"""Follows an inference server through its lives: one that the agent starts, or one that runs beside it."""

import asyncio
import itertools
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import structlog

from roost_agent import gpus
from roost_agent.artifacts.secrets import environment_without_credentials
from roost_agent.backends import ports
from roost_agent.backends.front import Entrance
from roost_agent.backends.interface import Connection, Driver, Endpoint, ServerGoneError
from roost_agent.backends.output import ServerOutput, log_file
from roost_agent.journal import Journal
from roost_agent.reconciler import Death
from roost_agent.tasks import first_of
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_common.processes import ProcessGroup, describe_exit

log = structlog.get_logger()

Result = TypeVar("Result")

_OUTAGE_SECONDS = 10  # Long enough for a restart.
_START_SECONDS = 120
_HUNG_SECONDS = 600  # As long as the scheduler gives a load, during which a server may answer nothing.
_STOP_SECONDS = 2
_SIGNALS_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Server(ABC):
    def __init__(self, driver: Driver, listen: Endpoint, entrance: Entrance, journal: Journal) -> None:
        self._journal = journal
        self._listen, self._entrance = listen, entrance
        self.endpoint = listen  # Where others call it, which may be a front.
        self.driver = driver
        self._log = log
        self.load_turn = asyncio.Semaphore()  # A server can measure only one load at a time.
        self._connection: Connection | None = None
        self._up = asyncio.Event()
        self._down = asyncio.Event()
        self._on_death: Callable[[Death], None]

    async def run(self, on_death: Callable[[Death], None]) -> None:
        self._on_death = on_death
        while True:
            death = await self._live_once()
            self._log.warning(f"the inference server {death.cause}", culprit=death.culprit and str(death.culprit))
            self._journal.note(None, f"the inference server {death.cause}")
            if death.culprit:
                self._journal.note(death.culprit, f"the server {death.cause} while this model's code ran")
            on_death(death)

    async def available(self) -> None:
        while self._connection is None:
            await self._up.wait()

    async def unavailable(self) -> None:
        """Returns when the server has been away for long, or has come back on other ports."""
        announced = self.endpoint
        while self.endpoint == announced:
            await self._down.wait()
            try:
                async with asyncio.timeout(_OUTAGE_SECONDS):
                    await self.available()
            except TimeoutError:
                return

    def connection(self) -> Connection:
        if self._connection is None:
            raise ServerGoneError
        return self._connection

    async def persistently(self, call: Callable[[], Awaitable[Result]]) -> Result:
        """Repeats `call` until one life of the server sees it through, and is still there."""
        while True:
            await self.available()
            life = self._connection
            try:
                result = await call()
            except ServerGoneError:
                await asyncio.sleep(0.05)  # The death may not have been noticed yet.
                continue
            if self._connection is life:
                return result

    def kill(self) -> bool:
        """Ends the server's process, if it is the agent's to end."""
        return False

    @abstractmethod
    async def _live_once(self) -> Death:
        """Brings up or awaits a server, and returns when it has died."""

    async def _serve(self, connection: Connection, end: Awaitable[Result]) -> Result:
        """Offers `connection` until `end`."""
        self._log.info("the inference server is up", **self.endpoint._asdict())
        self._connection = connection
        self._down.clear()
        self._up.set()
        try:
            return await end
        finally:
            self._connection = None
            self._up.clear()
            self._down.set()

    async def _watch(self, connection: Connection, patience: float | None = None) -> None:
        """Returns when the server is gone: traffic shows up an end that has vanished. A late answer is TimeoutError."""
        while True:
            await asyncio.sleep(1)
            try:
                async with asyncio.timeout(patience):
                    await connection.ping()
                    casualties = await connection.casualties()
            except ServerGoneError:
                return
            for copy in casualties:
                self._log.warning("a copy's process has ended", copy=str(copy))
                self._journal.note(copy, "its process has ended")
                self._on_death(Death("lost a model's process", suspects=frozenset([copy]), only=copy))

    def _inquest(self, cause: str, *, by_its_own_hand: bool) -> Death:
        activity = self.driver.activity()
        self.driver.forget_activity()
        if activity.running:
            return Death(cause, activity.running if by_its_own_hand else None, frozenset([activity.running]))
        return Death(cause, suspects=activity.busy)


class AttachedServer(Server):
    async def _live_once(self) -> Death:
        connection = self.driver.connect(self._listen)
        try:
            log.info(f"waiting for the inference server at {HostPort(self._listen.host, self._listen.http_port)}")
            await connection.established()
            self._journal.note(None, "attached to a running server, whose output does not pass through the agent")
            async with self._entrance(self._listen) as self.endpoint:
                await self._serve(connection, first_of(connection.broken(), self._watch(connection)))
        finally:
            await connection.close()
        return self._inquest("went away", by_its_own_hand=False)


class SupervisedServer(Server):
    def __init__(
        self,
        driver: Driver,
        host: str,
        entrance: Entrance,
        work_dir: Path,
        devices: Sequence[str],
        suffix: str,
        journal: Journal,
    ) -> None:
        """It sees no GPU but `devices`. `suffix` sets its files apart from those of the replica's other servers."""
        self._devices = devices
        self._suffix = suffix
        self._work_dir = work_dir
        self._process: ProcessGroup | None = None
        self._has_lived = False
        super().__init__(
            driver, Endpoint(host if HostPort(host, 0).is_loopback else "127.0.0.1", 0, 0), entrance, journal
        )
        if devices:
            self._log = log.bind(gpus=",".join(devices))

    def kill(self) -> bool:
        if self._process:
            self._process.kill()
        return True

    async def _live_once(self) -> Death:
        for failures in itertools.count():
            try:
                status, output = await self._start_and_serve()
                break
            except RoostError as error:
                if not self._has_lived:
                    raise
                log.error(str(error))
                await asyncio.sleep(min(2**failures, 30))
        death = self._inquest(describe_exit(status), by_its_own_hand=-status not in _SIGNALS_FROM_OUTSIDE)
        return death._replace(last_words=await asyncio.to_thread(output.last_words))

    async def _start_and_serve(self) -> tuple[int, ServerOutput]:
        host = self._listen.host
        listen = Endpoint(host, *ports.choose(host, self._work_dir / f"ports{self._suffix}"))
        self.driver.forget_activity()
        self.driver.sweep()
        self._process = process = ProcessGroup(
            self.driver.command(listen),
            env=environment_without_credentials() | self.driver.environment() | gpus.showing_only(self._devices),
            cwd=self._work_dir,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output = ServerOutput(process, log_file(self._work_dir, self._suffix), self._journal.listener())
        connection = self.driver.connect(listen)
        try:
            async with self._entrance(listen) as self.endpoint:
                await _started(process, connection, output)
                self._has_lived = True
                end = first_of(process.ended(), self._end_if_hung(process, connection))
                return await self._serve(connection, end), output
        finally:
            await connection.close()
            await asyncio.to_thread(process.stop, _STOP_SECONDS)
            self.driver.sweep()

    async def _end_if_hung(self, process: ProcessGroup, connection: Connection) -> int:
        """A process that no longer answers, or no longer listens, is as good as dead."""
        try:
            await self._watch(connection, _HUNG_SECONDS)
        except TimeoutError:
            log.error(f"the inference server has answered nothing for {_HUNG_SECONDS} s")
        else:
            await asyncio.sleep(_STOP_SECONDS)  # It is probably on its way out, and its own status says more.
        process.kill()
        return await process.ended()


async def _started(process: ProcessGroup, connection: Connection, output: ServerOutput) -> None:
    try:
        async with asyncio.timeout(_START_SECONDS):
            status = await first_of(process.ended(), connection.established())
    except TimeoutError:
        raise RoostError(f"the inference server did not start in {_START_SECONDS} s; see {output.path}") from None
    if status is not None:
        last_line = await asyncio.to_thread(output.last_line)
        raise RoostError(f"the inference server {describe_exit(status)} as it started: {last_line}; see {output.path}")
