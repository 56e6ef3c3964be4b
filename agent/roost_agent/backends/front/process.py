"""Keeps a front running for one life of its server."""

import asyncio
import contextlib
import json
import subprocess
import threading
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import IO, NoReturn

import structlog

from roost_agent.backends import ports
from roost_agent.backends.front.bootstrap import bootstrap
from roost_agent.backends.interface import Endpoint
from roost_agent.tasks import first_of
from roost_common.addresses import HostPort
from roost_common.envoy import program
from roost_common.envoy.secrets import Secrets
from roost_common.errors import RoostError
from roost_common.processes import ProcessGroup, describe_exit, environment_without_token
from roost_common.tls import PLAINTEXT, Tls

log = structlog.get_logger()

# Takes where a server listens, and gives where others call it for as long as it is open.
Entrance = Callable[[Endpoint], contextlib.AbstractAsyncContextManager[Endpoint]]

_LOOPBACK = "127.0.0.1"
_THREADS = 2  # More than one server can keep busy.
_RESTART_SECONDS = 0.5


def entrance(advertise: str | None, attached: HostPort | None, tls: Tls, folder: Path) -> Entrance:
    """On loopback a server needs no front, unless the agent has a certificate for gateways to expect."""
    if attached and not attached.is_loopback:  # It faces the network already.
        return contextlib.nullcontext
    host = advertise or _LOOPBACK
    if HostPort(host, 0).is_loopback and not tls.cert:
        return contextlib.nullcontext
    return _Front(host, tls if tls.cert else PLAINTEXT, folder).before


class _Front:
    def __init__(self, host: str, tls: Tls, folder: Path) -> None:
        self._host, self._tls, self._folder = host, tls, folder
        self._command = program.command(program.find(), folder / "envoy.json", _THREADS)

    @contextlib.asynccontextmanager
    async def before(self, server: Endpoint) -> AsyncIterator[Endpoint]:
        self._tls.read()  # Or Envoy would listen, and refuse everyone.
        self._tls.check_dates()
        listen = self._configure(server)
        if not self._tls:
            log.warning("anyone who can reach this port can call the models: see --tls-cert", port=listen.port)
        has_listened = asyncio.Event()
        keeping = asyncio.create_task(self._keep(listen, has_listened))
        try:
            await first_of(has_listened.wait(), asyncio.shield(keeping))
            yield Endpoint(self._host, listen.port, listen.port)
        finally:
            keeping.cancel()
            await asyncio.gather(keeping, return_exceptions=True)

    def _configure(self, server: Endpoint) -> HostPort:
        try:
            self._folder.mkdir(exist_ok=True)
            listen = self._choose_address(server)
            configuration = bootstrap(
                listen, server._replace(host=_numeric(server.host)), self._tls, Secrets(self._folder)
            )
            (self._folder / "envoy.json").write_text(json.dumps(configuration))
        except OSError as error:
            raise RoostError(f"cannot write in {self._folder}: {error.strerror}") from None
        return listen

    def _choose_address(self, server: Endpoint) -> HostPort:
        """Off loopback it is every interface, as the advertised host may be a router's."""
        is_ipv6, record = ":" in self._host, self._folder / "port"
        host = _numeric(self._host) if HostPort(self._host, 0).is_loopback else "::" if is_ipv6 else "0.0.0.0"
        # The server may still be starting, and then its ports look free.
        while (port := ports.choose(_LOOPBACK if is_ipv6 else host, record)[0]) in (server.http_port, server.grpc_port):
            record.unlink(missing_ok=True)
        return HostPort(host, port)

    async def _keep(self, listen: HostPort, has_listened: asyncio.Event) -> None:
        """A front that dies is started again on its port, and costs the server none of its models."""
        while True:
            try:
                await self._live_once(listen, has_listened)
            except RoostError as error:
                if not has_listened.is_set():
                    raise
                log.error(str(error))
            await asyncio.sleep(_RESTART_SECONDS)

    async def _live_once(self, listen: HostPort, has_listened: asyncio.Event) -> NoReturn:
        envoy = ProcessGroup(self._command, env=environment_without_token(), stderr=subprocess.PIPE)
        relay = threading.Thread(target=_relay, args=[envoy.process.stderr], daemon=True)
        relay.start()
        try:
            status = await first_of(envoy.ended(), _announce(envoy, listen, has_listened))
        finally:
            envoy.kill()
            await asyncio.to_thread(relay.join)
        raise RoostError(f"the Envoy in front of the inference server {describe_exit(status)}")


def _numeric(loopback: str) -> str:
    return _LOOPBACK if loopback == "localhost" else loopback


def _relay(output: IO[bytes]) -> None:
    with output:
        program.relay_errors(output)


async def _announce(envoy: ProcessGroup, listen: HostPort, has_listened: asyncio.Event) -> int:
    host = {"0.0.0.0": _LOOPBACK, "::": "::1"}.get(listen.host, listen.host)
    while True:
        with contextlib.suppress(OSError):
            _, connection = await asyncio.open_connection(host, listen.port)
            connection.close()
            has_listened.set()
            return await envoy.ended()
        await asyncio.sleep(0.02)
