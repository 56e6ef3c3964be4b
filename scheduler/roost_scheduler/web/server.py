"""HTTP, on the scheduler's own loop. The page's files are open to all; whatever tells of the cluster needs a token."""

import asyncio
import codecs
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import structlog
from aiohttp import web

from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_scheduler.api import logs
from roost_scheduler.api.access import Guard
from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.outcome import Invalid, Rejected, Unknown
from roost_scheduler.engine import Engine
from roost_scheduler.web import details, metrics, overview
from roost_scheduler.web.census import Census
from roost_scheduler.web.monitor import Monitor

# With nothing new, a page is answered after this long anyway. That is how it tells quiet from lost.
QUIET_SECONDS = 5
STOP_SECONDS = 0.1

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_Shape = TypeVar("_Shape")
log = structlog.get_logger()


class _Unauthorized(Rejected):
    pass


class _StandsBy(Rejected):
    pass


_STATUSES = {Invalid: HTTPStatus.BAD_REQUEST, _Unauthorized: HTTPStatus.UNAUTHORIZED, Unknown: HTTPStatus.NOT_FOUND}


@asynccontextmanager
async def serving(address: HostPort, engine: Engine, guard: Guard | None) -> AsyncIterator[None]:
    """With no guard, no token is asked for."""
    engine.observer = monitor = Monitor(engine)
    app = _Site(monitor, guard).application()
    # aiohttp would log each malformed request whole, with any token in it.
    silent = logging.Logger(__name__, logging.CRITICAL)
    runner = web.AppRunner(
        app, handler_cancellation=True, shutdown_timeout=STOP_SECONDS, access_log=None, logger=silent
    )
    await runner.setup()
    following = asyncio.create_task(monitor.run())
    try:
        try:
            await web.TCPSite(runner, address.host, address.port).start()
        except OSError:
            raise RoostError(f"cannot listen on {address}") from None
        log.info("serving the web page and metrics", address=str(address))
        yield
    finally:
        following.cancel()
        await runner.cleanup()


class _Site:
    def __init__(self, monitor: Monitor, guard: Guard | None) -> None:
        self._monitor, self._engine, self._guard = monitor, monitor.engine, guard

    def application(self) -> web.Application:
        app = web.Application(middlewares=[_answer_errors])
        app.on_response_prepare.append(_add_headers)
        subject = "{kind:model|job}/{name}"
        app.add_routes(
            [
                web.get("/", _index),
                web.static("/static", _STATIC),
                web.get("/metrics", self._metrics),
                web.get("/api/overview", self._overview),
                web.get(f"/api/{subject}", self._details),
                web.get(f"/api/{subject}/logs", self._logs),
            ]
        )
        return app

    async def _metrics(self, request: web.Request) -> web.Response:
        """A standby cannot check a token. It tells anyone that it stands by, as its health check does, and no more."""
        if self._engine.leads:
            self._admit(request)
            body = metrics.of_leader(self._monitor, await self._monitor.census())
        else:
            body = metrics.of_standby()
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _overview(self, request: web.Request) -> web.Response:
        def view(census: Census) -> dict[str, Any]:
            return overview.overview(census, self._monitor.traffic, _parse(request, overview.Query))

        return await self._show(request, view)

    async def _details(self, request: web.Request) -> web.Response:
        view = details.of_model if request.match_info["kind"] == Kind.MODEL else details.of_job
        return await self._show(request, lambda census: view(census, request.match_info["name"]))

    async def _show(self, request: web.Request, view: Callable[[Census], dict[str, Any]]) -> web.Response:
        """Given the revision that the page has, it answers when there is a newer one."""
        self._admit(request)
        await self._monitor.await_change(_parse(request, _Position).after, QUIET_SECONDS)
        self._admit(request)
        revision, census = self._monitor.revision, await self._monitor.census()
        return _json({"revision": revision, "now": census.state.now} | view(census))

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        """A line of JSON for each chunk, until the model or job ends."""
        self._admit(request)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        # A chunk may end in the middle of a character.
        decoders = defaultdict[str, codecs.IncrementalDecoder](lambda: codecs.getincrementaldecoder("utf-8")("replace"))
        await response.prepare(request)
        try:
            async for chunk in logs.follow(self._engine, Kind(request.match_info["kind"]), request.match_info["name"]):
                self._admit(request)
                text = decoders[chunk.source].decode(chunk.data)
                await response.write(_line(source=chunk.source, text=text, problem=chunk.problem))
        except Rejected as rejection:
            await response.write(_line(error=str(rejection)))
        return response

    def _admit(self, request: web.Request) -> None:
        if not self._engine.leads:
            raise _StandsBy("this scheduler stands by")
        if self._guard is None:
            # Or any site could read the cluster, by pointing a name of its own at this address.
            if not HostPort(request.url.host or "", 0).is_loopback:
                raise _Unauthorized("with --no-auth, the page answers only to a loopback address or localhost")
        elif not (header := request.headers.get("Authorization")):
            raise _Unauthorized("a token is required: send `Authorization: Bearer TOKEN`; `roost token` prints it")
        elif not self._guard.may_read(header):
            raise _Unauthorized("the token is not this scheduler's, or is not one that may read")


class _Position(msgspec.Struct):
    after: int = 0


@web.middleware
async def _answer_errors(request: web.Request, handler: _Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Rejected as rejection:
        body = {"error": str(rejection), "standby": isinstance(rejection, _StandsBy)}
        return _json(body, _STATUSES.get(type(rejection), HTTPStatus.SERVICE_UNAVAILABLE))
    except (web.HTTPException, ConnectionError):
        raise
    except Exception:
        log.exception("a fault in the web page's server")
        return _json({"error": "the scheduler met an internal error"}, HTTPStatus.INTERNAL_SERVER_ERROR)


async def _index(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    if response.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"


def _parse(request: web.Request, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(dict(request.query), shape, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"the query is wrong: {error}") from None


def _json(body: object, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


def _line(**fields: str) -> bytes:
    return msgspec.json.encode(fields) + b"\n"
