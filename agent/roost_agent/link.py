"""The agent's one stream to the scheduler, opened again whenever it breaks."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import grpc
import structlog
import tenacity

from roost_agent.reconciler import AlreadyHeldError
from roost_agent.settings import Settings
from roost_agent.tasks import first_of
from roost_common import handshakes, tokens, transport
from roost_common.addresses import HostPort
from roost_common.errors import Displaced, RoostError
from roost_proto import link_pb2, link_pb2_grpc

log = structlog.get_logger()

_Call: TypeAlias = "grpc.aio.StreamStreamCall[link_pb2.AgentMessage, link_pb2.Orders]"

# A restarted scheduler, or a new leader, waits only 10 s for its agents.
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=0.5)
# Despite its name, this is how long a connection may take to open.
_OPTIONS = (*transport.CHANNEL_OPTIONS, ("grpc.min_reconnect_backoff_ms", 3000))


class _UnreachedError(Exception):
    """An attempt did not get as far as the scheduler's first orders."""


class Correspondent(Protocol):
    """A part of the agent that takes orders and reports back. It sets the link's `news` when it has messages."""

    def fill_hello(self, hello: link_pb2.Hello) -> None:
        """Adds all that it holds, which stands in for the messages not yet taken."""

    def obey(self, orders: link_pb2.Orders) -> None: ...

    def take_messages(self) -> list[link_pb2.AgentMessage]: ...

    def set_connected(self, connected: bool) -> None: ...


class Link:
    def __init__(
        self,
        settings: Settings,
        introduce: Callable[[], link_pb2.Hello],
        parts: Sequence[Correspondent],
        news: asyncio.Event,
    ) -> None:
        self._settings = settings
        self._addresses = deque(settings.schedulers)  # In the order in which they are to be tried.
        self._parts = parts
        self._news = news
        self._introduce = introduce
        self._connected = False
        self._was_welcomed = False
        self._complaints: set[str] = set()
        self._leaving = False
        self._signing_off = False
        self._no_stream = asyncio.Event()
        self._no_stream.set()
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
        self._leaving = True
        self._news.set()
        await self._free_to_go.wait()

    async def sign_off(self) -> None:
        """Sends what is left to say, and returns when the scheduler has read it all and ended the stream."""
        self._signing_off = True
        self._news.set()
        await self._no_stream.wait()

    async def _connect_to_any(self) -> None:
        """The one just lost comes last: if it is frozen, to try it costs seconds."""
        for address in list(self._addresses):
            self._addresses.rotate(-1)
            if await self._connect(address):
                return
        raise _UnreachedError

    async def _connect(self, address: HostPort) -> bool:
        """One stream, from its hello to its end. Says whether the scheduler took it."""
        token = tokens.find_token(self._settings.token, self._settings.state_dir)
        try:
            channel = transport.aio_channel(address, self._settings.tls, _OPTIONS)
        except RoostError as error:  # The files were sound at the start, so they are being replaced.
            self._complain("waiting for usable TLS files", str(error))
            return False
        reason = "it ended the stream"
        try:
            async with channel:
                call = link_pb2_grpc.AgentsStub(channel).Link(metadata=transport.bearer(token))
                await first_of(self._receive(call, address), self._send(call))
        except grpc.aio.AioRpcError as error:
            reason = await self._explain(error, address, token)
        except AlreadyHeldError as error:
            reason = str(error)
        finally:
            was_connected = self._connected
            self._set_connected(False)
        if not self._signing_off:
            self._complain(f"{'lost' if was_connected else 'waiting for'} the scheduler at {address}", reason)
        return was_connected

    async def _receive(self, call: _Call, address: HostPort) -> None:
        async for orders in call:
            if not self._connected:
                self._welcomed(address)
            for part in self._parts:
                part.obey(orders)
            if orders.drained:
                self._free_to_go.set()

    async def _send(self, call: _Call) -> None:
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            if (await call.initial_metadata()).get(transport.GO_AHEAD):
                hello = self._introduce()
                for part in self._parts:
                    part.fill_hello(hello)
                await call.write(link_pb2.AgentMessage(hello=hello))
                await self._report(call)
                await call.done_writing()
        await asyncio.Future()  # The stream has ended, and only its reader learns why.

    async def _report(self, call: _Call) -> None:
        """Writes whatever there is to say, until the agent signs off."""
        said_leaving = False
        while True:
            self._news.clear()
            last_round = self._signing_off
            messages = [message for part in self._parts for message in part.take_messages()]
            if self._leaving and not said_leaving:  # First, so that what ends here is not placed here again.
                said_leaving = True
                messages.insert(0, link_pb2.AgentMessage(leaving=link_pb2.Leaving()))
            for message in messages:
                await call.write(message)
            if last_round:
                return
            await self._news.wait()

    def _set_connected(self, connected: bool) -> None:
        if connected == self._connected:
            return
        self._connected = connected
        for event in (self._free_to_go, self._no_stream):
            (event.clear if connected else event.set)()
        for part in self._parts:
            part.set_connected(connected)

    def _welcomed(self, address: HostPort) -> None:
        self._was_welcomed = True
        self._complaints.clear()
        self._set_connected(True)
        log.info("connected", scheduler=str(address), replica=self._name)

    async def _explain(self, error: grpc.aio.AioRpcError, address: HostPort, token: str | None) -> str:
        """Why a stream ended, if the agent may try again. Otherwise it raises."""
        match error.code():
            case grpc.StatusCode.ABORTED:
                raise Displaced(f"displaced: another agent has connected as {self._name}") from None
            case grpc.StatusCode.INVALID_ARGUMENT:
                raise RoostError(f"the scheduler at {address} refused this agent: {error.details()}") from None
            case grpc.StatusCode.PERMISSION_DENIED if not self._was_welcomed:
                raise RoostError(f"the scheduler at {address} refused this agent: {error.details()}") from None
            case grpc.StatusCode.UNAUTHENTICATED:
                return self._explain_refusal(address, token)
            case grpc.StatusCode.UNAVAILABLE:
                details, tls = error.details() or "", self._settings.tls
                return await asyncio.to_thread(handshakes.why_unreached, details, address, tls) or "it is unavailable"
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
