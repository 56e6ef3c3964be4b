"""A real gateway before small loopback replicas, with the test in the place of the scheduler's core."""

import asyncio
import contextlib
import itertools
import json
from typing import NamedTuple

import aiohttp
import grpc
from aiohttp import web
from google.protobuf.any_pb2 import Any as Named  # Like a request or a reply: field 1 is text, and field 2 bytes.

from roost_common import transport
from roost_scheduler.core.routes import Address, GatewayAcked, RequestsEnded, Route, Target, TrafficSeen
from roost_scheduler.routing.gateways import Gateways
from tests.support.processes import RoostProcess, free_port
from tests.support.waiting import eventually

SERVICE = "/inference.GRPCInferenceService/"
STATUSES = {"INVALID_ARGUMENT": 400, "UNAUTHENTICATED": 401, "NOT_FOUND": 404, "INTERNAL": 500, "UNAVAILABLE": 503}
UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


def route(model, *replicas, **options):
    return Route((target(model, *replicas, **options),))


def target(model, *replicas, version=1, weight=1, openai=False):
    addresses = tuple(getattr(replica, "address", replica) for replica in replicas)
    return Target(model, version, weight, addresses, openai)


def nobody():
    return Address("127.0.0.1", free_port(), free_port())


class Replica(grpc.GenericRpcHandler):
    """Answers any call with the name that it was given. A body of `hold`, `fail`, `bad` or `crash` does just that."""

    def __init__(self, host="127.0.0.1", ports=None):
        self.address = Address(host, *(ports or (free_port(), free_port())))
        self.calls, self.headers, self.holding, self.release = [], set(), 0, asyncio.Event()

    async def __aenter__(self):
        self._rest = web.ServerRunner(web.Server(self._over_rest, handler_cancellation=True), shutdown_timeout=0.1)
        await self._rest.setup()
        await web.TCPSite(self._rest, self.address.host, self.address.http_port).start()
        self._grpc = grpc.aio.server(handlers=[self], options=UNLIMITED)
        self._grpc.add_insecure_port(f"{self.address.host}:{self.address.grpc_port}")
        await self._grpc.start()
        return self

    async def __aexit__(self, *_):
        await self._grpc.stop(0)
        await self._rest.cleanup()

    @property
    def names(self):
        return [name for _, name in self.calls]

    async def _take(self, path, name, body):
        self.calls.append((path, name))
        if body == b"hold":
            self.holding += 1
            try:
                await self.release.wait()
            finally:
                self.holding -= 1

    async def _over_rest(self, request):
        name, body = request.raw_path.split("/")[3], await request.content.read()
        self.headers.update(map(str.lower, request.headers))
        await self._take(request.raw_path, name, body)
        if body == b"crash":
            request.transport.abort()
        status = {b"fail": 500, b"bad": 400}.get(body, 200)
        echo = body.replace(b'"', b'\\"')
        return web.Response(status=status, body=b'{"model_name":"%s","echo":"%s"}' % (name.encode(), echo))

    def service(self, details):
        async def answer(request, context):
            self.headers.update(dict(details.invocation_metadata))
            await self._take(details.method, request.type_url, request.value)
            if request.value == b"fail":
                await context.send_initial_metadata(())  # So that the code comes in trailers.
                await context.abort(grpc.StatusCode.INTERNAL, "failed")
            if request.value == b"bad":
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "bad")
            return request

        return grpc.unary_unary_rpc_method_handler(answer, Named.FromString, Named.SerializeToString)


class Core(grpc.aio.ServerInterceptor):
    """Publishes tables, and keeps what it is told."""

    token = 'a "token" with \\ odd characters'

    def __init__(self, tls=None):
        self.tls = tls
        self.address, self.revision, self.table = f"127.0.0.1:{free_port()}", 0, {}
        self.events, self.wakes, self.calls, self.on_wake = [], [], [], None
        self.acked, self._told = {}, asyncio.Event()

    async def __aenter__(self):
        self.gateways = Gateways(self._tell, self._wake)
        self.reset()
        self._server = grpc.aio.server(interceptors=[self], options=transport.SERVER_OPTIONS)
        self.gateways.register(self._server)
        if self.tls:
            ca, cert, key = self.tls.read()
            self._server.add_secure_port(self.address, grpc.ssl_server_credentials([(key, cert)], ca, True))
        else:
            self._server.add_insecure_port(self.address)
        await self._server.start()
        return self

    async def __aexit__(self, *_):
        await self._server.stop(0)

    async def intercept_service(self, continuation, details):
        async def refuse(_, context):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong token")

        self.calls.append(details.method)
        if dict(details.invocation_metadata).get("authorization") != f"Bearer {self.token}":
            return grpc.stream_stream_rpc_method_handler(refuse)
        return await continuation(details)

    def reset(self):
        self.revision, self.acked = 0, {}
        self.gateways.reset(0, self.table)

    def publish(self, changes):
        self.revision += 1
        self.table = {name: route for name, route in (self.table | changes).items() if route is not None}
        self.gateways.publish(self.revision, changes)

    async def routed(self, changes, gateways=1):
        """Returns the moment that so many gateways have acknowledged the change."""
        self.publish(changes)
        await self._until(lambda: list(self.acked.values()).count(self.revision) >= gateways)

    async def heard(self, kind):
        await self._until(lambda: self.told(kind))

    async def _until(self, check):
        async with asyncio.timeout(30):
            while not check():
                self._told.clear()
                await self._told.wait()

    def told(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def _tell(self, event):
        self.events.append(event)
        if isinstance(event, GatewayAcked):
            self.acked[event.gateway] = event.revision
        self._told.set()

    async def _wake(self, name):
        self.wakes.append(name)
        return await self.on_wake(name)


def ended(core):
    return [endpoint for event in core.told(RequestsEnded) for endpoint in event.endpoints]


def traffic(core, model):
    return [seen for event in core.told(TrafficSeen) for seen in event.traffic if seen.model == model]


async def reports(core, count=2):
    wanted = len(core.told(TrafficSeen)) + count
    await eventually(lambda: len(core.told(TrafficSeen)) >= wanted, "the gateway reports")


class Reply(NamedTuple):
    status: int  # A gRPC code is given as the HTTP status that means the same.
    text: str  # The model's name, or the error.
    route: str | None
    echo: bytes = b""


class Gateway:
    """`roost gateway` with three threads, and a connection to each for each protocol."""

    def __init__(self, core, folder, scheduler=None, flags=(), caller=None):
        self.core, self.port, self.caller = core, free_port(), caller
        self.address = f"127.0.0.1:{self.port}"
        self.flags = ["--listen", self.address, "--scheduler", scheduler or core.address, "--threads", 3, *flags]
        self.log = folder / f"gateway-{self.port}.log"

    def start(self):
        return RoostProcess("gateway", *self.flags, log=self.log, env={"ROOST_TOKEN": self.core.token})

    async def __aenter__(self):
        async with contextlib.AsyncExitStack() as stack:
            known = set(self.core.acked)
            self.process = stack.enter_context(self.start())
            (self.name,) = await eventually(lambda: self.core.acked.keys() - known, "the gateway has its table")
            sessions, channels = [self._session() for _ in range(3)], [self._channel() for _ in range(3)]
            for client in (*sessions, *channels):
                await stack.enter_async_context(client)
            self.sessions, self.channels = itertools.cycle(sessions), itertools.cycle(channels)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def _session(self):
        if not self.caller:
            return aiohttp.ClientSession(f"http://{self.address}")
        connector = aiohttp.TCPConnector(ssl=self.caller.client_context())
        return aiohttp.ClientSession(f"https://{self.address}", connector=connector)

    def _channel(self):
        options = [*UNLIMITED, ("grpc.use_local_subchannel_pool", 1)]
        if not self.caller:
            return grpc.aio.insecure_channel(self.address, options)
        ca, cert, key = self.caller.read()
        return grpc.aio.secure_channel(self.address, grpc.ssl_channel_credentials(ca, key, cert), options)

    @property
    def envoy(self):
        (envoy,) = [child for child in self.process.children() if "--config-path" in child.cmdline()]
        return envoy

    async def rest(self, name, body=b"", headers=None, action="infer"):
        path = f"/v2/models/{name}" + ("" if action == "metadata" else f"/{action}")
        method = "POST" if action == "infer" else "GET"
        async with next(self.sessions).request(method, path, data=body or None, headers=headers) as response:
            content = json.loads(await response.read())
        text = content.get("error") or content.get("model_name") or content["name"]
        return Reply(response.status, text, response.headers.get("x-seldon-route"), content.get("echo", "").encode())

    async def send_bytes(self, request_line, *headers):
        """Clients tidy up odd paths; this sends them as they are."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        lines = [f"{request_line} HTTP/1.1", "host: x", "connection: close", "content-length: 0", *headers, "", ""]
        writer.write("\r\n".join(lines).encode())
        reply = await reader.readline()
        writer.close()
        return int(reply.split()[1])

    async def grpc(self, name, body=b"", headers=None, action="infer"):
        message = Named(type_url=name, value=body).SerializeToString()
        return await self.raw_grpc(f"{SERVICE}Model{action.title()}", message, headers)

    async def raw_grpc(self, method, message, headers=None, **options):
        call = next(self.channels).unary_unary(method)(message, metadata=tuple((headers or {}).items()), **options)
        try:
            reply = Named.FromString(await call)
        except grpc.aio.AioRpcError as error:
            return Reply(STATUSES.get(error.code().name, error.code().name), error.details(), None)
        return Reply(200, reply.type_url, (await call.initial_metadata()).get("x-seldon-route"), reply.value)
