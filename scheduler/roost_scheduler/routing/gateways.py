"""The scheduler's side of every gateway. All of it runs on the event loop, and nothing that the core calls waits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import grpc
import structlog

from roost_proto.xds import envoy_pb2 as xds
from roost_proto.xds import gateway_pb2, gateway_pb2_grpc
from roost_scheduler.core.routes import Endpoint, GatewayConnected, GatewayEvent, GatewayLeft, RequestsEnded, Route
from roost_scheduler.core.traffic.gateways import PATIENCE
from roost_scheduler.routing import layout
from roost_scheduler.routing.discovery import Discovery, ResourceRefused
from roost_scheduler.routing.gateway import Gateway
from roost_scheduler.routing.signal import Signal
from roost_scheduler.routing.table import Table
from roost_scheduler.routing.unloads import Unloads

log = structlog.get_logger()

Context = grpc.aio.ServicerContext[Any, Any]

# How long a call from a gateway waits for that gateway's xDS stream to open, or to catch up.
STREAM_PATIENCE_SECONDS = 3.0


class _Stream(NamedTuple):
    gateway: Gateway
    sending: asyncio.Task[None]


class Gateways(gateway_pb2_grpc.GatewaysServicer):
    def __init__(self, tell: Callable[[GatewayEvent], None], wake: Callable[[str], Awaitable[Route | str]]) -> None:
        self._tell, self._wake = tell, wake
        self._table, self._unloads = Table(self._changed), Unloads()
        self._streams: dict[str, _Stream] = {}
        self._opened = Signal()
        self._trusted_from: float | None = 0  # None while there is no table to give out.

    def register(self, server: grpc.aio.Server) -> None:
        gateway_pb2_grpc.add_GatewaysServicer_to_server(self, server)
        delta = grpc.stream_stream_rpc_method_handler(
            self._discover, xds.DeltaDiscoveryRequest.FromString, xds.DeltaDiscoveryResponse.SerializeToString
        )
        service = "envoy.service.discovery.v3.AggregatedDiscoveryService"
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service, {"DeltaAggregatedResources": delta})]
        )

    def close(self) -> None:
        """Open streams end without `GatewayLeft`, and new ones are refused until the next `reset`."""
        for name in list(self._streams):
            self._close(name)
        self._trusted_from = None

    def reset(self, revision: int, routes: Mapping[str, Route], trusted_from: float = 0) -> None:
        """Starts again from this whole table. A gateway that has routes keeps its own until that monotonic time."""
        self.close()
        self._table, self._unloads, self._trusted_from = Table(self._changed), Unloads(), trusted_from
        self._table.update(revision, routes)

    def publish(self, revision: int, changes: Mapping[str, Route | None]) -> None:
        """Changes some routes. None removes one."""
        self._table.update(revision, changes)

    def await_idle(self, endpoints: Sequence[Endpoint]) -> None:
        """Tells `RequestsEnded` for each of these, which have lost their routes, once no request is in flight to it."""
        self._unloads.add(endpoints, self._table.revision)
        self._release_idle()

    async def Greet(self, request: gateway_pb2.Greeting, context: Context) -> gateway_pb2.Greeting:
        return request

    async def Attend(self, request: gateway_pb2.ThreadReport, context: Context) -> gateway_pb2.RollCall:
        return await (await self._caller(context)).threads.attend(request)

    async def Wake(self, request: gateway_pb2.WakeRequest, context: Context) -> gateway_pb2.WakeReply:
        route = await self._wake(request.name)
        if isinstance(route, str):
            return gateway_pb2.WakeReply(reason=route)
        line = await self._table.line(request.name, route)
        gateway = await self._caller(context)
        try:
            async with asyncio.timeout(STREAM_PATIENCE_SECONDS):
                await gateway.reaches(line.addresses)
        except TimeoutError:
            return gateway_pb2.WakeReply(reason="it woke, but this gateway has not learnt where it is")
        return gateway_pb2.WakeReply(route=line.text)

    async def _caller(self, context: Context) -> Gateway:
        name = _gateway_name(context)
        try:
            async with asyncio.timeout(STREAM_PATIENCE_SECONDS):
                await self._opened.until(lambda: name in self._streams)
        except TimeoutError:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "this gateway has no xDS stream here")
        return self._streams[name].gateway

    async def _discover(self, requests: AsyncIterator[xds.DeltaDiscoveryRequest], context: Context) -> None:
        if not (name := _gateway_name(context)):
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "start Envoy with `roost gateway` or its bootstrap")
        if self._trusted_from is None:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the scheduler no longer leads")
        discovery = Discovery(context.write)
        stream = self._open(name, discovery, self._trusted_from)
        listening = asyncio.create_task(discovery.listen(requests))
        try:
            ended, _ = await asyncio.wait([listening, stream.sending], return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                if not task.cancelled():
                    task.result()
        except ResourceRefused as error:
            log.error("a gateway refused its configuration", gateway=name, error=str(error))
        finally:
            listening.cancel()
            if self._streams.get(name) is stream:
                self._close(name)
                self._tell(GatewayLeft(name))
                self._unloads.remember(stream.gateway, PATIENCE, self._release_idle)
                self._release_idle()

    def _open(self, name: str, discovery: Discovery, trusted_from: float) -> _Stream:
        """The newest stream of a gateway wins."""
        if name in self._streams:
            self._close(name)
        self._unloads.forget(name)
        gateway = Gateway(name, discovery, self._table, self._tell, self._release_idle)
        stream = self._streams[name] = _Stream(gateway, asyncio.create_task(gateway.run(trusted_from)))
        self._tell(GatewayConnected(name))
        self._opened.notify()
        return stream

    def _close(self, name: str) -> None:
        stream = self._streams.pop(name)
        stream.sending.cancel()
        stream.gateway.threads.dismiss()

    def _changed(self, shards: Iterable[int]) -> None:
        for stream in self._streams.values():
            stream.gateway.changed(shards)

    def _release_idle(self) -> None:
        if idle := self._unloads.take_idle([stream.gateway for stream in self._streams.values()]):
            self._tell(RequestsEnded(idle))


def _gateway_name(context: Context) -> str:
    """Containers that share one bootstrap differ in the address that Envoy gives as its own."""
    metadata = dict[str, Any](context.invocation_metadata() or ())
    name = metadata.get(layout.GATEWAY_HEADER)
    return f"{name}@{metadata.get('x-forwarded-for', '')}" if name else ""
