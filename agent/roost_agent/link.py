"""The agent's one stream to the scheduler, opened again whenever it breaks."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TypeAlias

import grpc
import structlog
import tenacity

from roost_agent import wire
from roost_agent.holdings import Holdings
from roost_agent.reconciler import AlreadyHeldError
from roost_agent.settings import Settings
from roost_agent.tasks import first_of
from roost_common import tokens, transport
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_proto import link_pb2, link_pb2_grpc

log = structlog.get_logger()

_Call: TypeAlias = "grpc.aio.StreamStreamCall[link_pb2.AgentMessage, link_pb2.Orders]"

# A restarted scheduler waits only 10 s for its agents.
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=2)
_CONNECT_SECONDS = 3
_REPORTS_PER_MESSAGE = 2000  # Even with the longest errors, this stays within the message limit.


class _UnreachedError(Exception):
    """An attempt did not get as far as the scheduler's first orders."""


class Link:
    def __init__(self, settings: Settings, holdings: Holdings, introduce: Callable[[], link_pb2.Hello]) -> None:
        self._settings = settings
        self._holdings = holdings
        self._introduce = introduce
        self._connected = False
        self._was_welcomed = False
        self._complaints: set[str] = set()
        self._leaving = asyncio.Event()
        self._free_to_go = asyncio.Event()  # There is no stream, or the scheduler has moved all that it can.
        self._free_to_go.set()

    async def run(self) -> None:
        """Stays connected. It raises RoostError if the agent must not come back, and never returns."""
        while True:
            attempts = tenacity.AsyncRetrying(wait=_BACKOFF, retry=tenacity.retry_if_exception_type(_UnreachedError))
            await attempts(self._connect_to_any)
            await asyncio.sleep(0.05)  # A scheduler that drops each stream at once must not make this spin.

    async def drain(self) -> None:
        """Asks for this replica's copies to be moved away, and returns when they are or when nobody is listening."""
        self._leaving.set()
        await self._free_to_go.wait()

    async def _connect_to_any(self) -> None:
        for address in self._settings.schedulers:
            if await self._connect(address):
                return
        raise _UnreachedError

    async def _connect(self, address: HostPort) -> bool:
        """One stream, from its hello to its end. Says whether the scheduler took it."""
        token = tokens.find_token(self._settings.token, self._settings.state_dir)
        options = (*transport.CHANNEL_OPTIONS, ("grpc.min_reconnect_backoff_ms", _CONNECT_SECONDS * 1000))
        reason = "it ended the stream"
        try:
            async with grpc.aio.insecure_channel(str(address), options) as channel:
                call = link_pb2_grpc.AgentsStub(channel).Link(metadata=transport.bearer(token))
                await first_of(self._receive(call, address), self._send(call))
        except grpc.aio.AioRpcError as error:
            reason = self._explain(error, address, token)
        except AlreadyHeldError as error:
            reason = str(error)
        finally:
            was_connected, self._connected = self._connected, False
            self._free_to_go.set()
        self._complain(f"{'lost' if was_connected else 'waiting for'} the scheduler at {address}", reason)
        return was_connected

    async def _receive(self, call: _Call, address: HostPort) -> None:
        async for orders in call:
            if not self._connected:
                self._welcomed(address)
            self._holdings.obey(orders)
            if orders.drained:
                self._free_to_go.set()

    async def _send(self, call: _Call) -> None:
        writing = asyncio.Lock()  # gRPC allows one write at a time.

        async def write(message: link_pb2.AgentMessage) -> None:
            async with writing:
                await call.write(message)

        async def report() -> None:
            while True:
                reports = [wire.report_message(report) for report in await self._holdings.next_reports()]
                for start in range(0, len(reports), _REPORTS_PER_MESSAGE):
                    batch = link_pb2.Reports(reports=reports[start : start + _REPORTS_PER_MESSAGE])
                    await write(link_pb2.AgentMessage(reports=batch))

        async def leave() -> None:
            await self._leaving.wait()
            await write(link_pb2.AgentMessage(leaving=link_pb2.Leaving()))
            await asyncio.Future()

        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await call.wait_for_connection()
            hello = self._introduce()
            hello.holdings.extend(self._holdings.hello())
            await write(link_pb2.AgentMessage(hello=hello))
            await first_of(report(), leave())
        await asyncio.Future()  # The stream has ended, and only its reader learns why.

    def _welcomed(self, address: HostPort) -> None:
        self._connected = self._was_welcomed = True
        self._complaints.clear()
        self._free_to_go.clear()
        log.info("connected", scheduler=str(address), replica=self._name)

    def _explain(self, error: grpc.aio.AioRpcError, address: HostPort, token: str | None) -> str:
        """Why a stream ended, if the agent may try again. Otherwise it raises."""
        match error.code():
            case grpc.StatusCode.ABORTED:
                raise RoostError(f"displaced: another agent has connected as {self._name}") from None
            case grpc.StatusCode.INVALID_ARGUMENT:
                raise RoostError(f"the scheduler at {address} refused this agent: {error.details()}") from None
            case grpc.StatusCode.UNAUTHENTICATED | grpc.StatusCode.PERMISSION_DENIED:
                return self._explain_refusal(address, token)
            case grpc.StatusCode.UNAVAILABLE:
                return "it is unavailable"
            case code:
                return f"{code.name}: {error.details()}"

    def _explain_refusal(self, address: HostPort, token: str | None) -> str:
        path = tokens.token_path(self._settings.state_dir)
        if token is None:
            return f"it needs a token: set ROOST_TOKEN, or put one in {path}"
        which = "the token given" if self._settings.token else f"the token in {path}"
        if self._was_welcomed:  # Models may be serving, and to exit would take them down.
            return f"it no longer accepts {which}"
        raise RoostError(f"the scheduler at {address} does not accept {which}; `roost token` prints its own") from None

    def _complain(self, event: str, reason: str) -> None:
        """Logs each trouble once in an outage."""
        if (complaint := f"{event}: {reason}") not in self._complaints:
            self._complaints.add(complaint)
            log.warning(complaint)

    @property
    def _name(self) -> str:
        return f"{self._settings.server}/{self._settings.replica}"
