"""Starts the scheduler, and stops it on a signal."""

import asyncio
import gc
import os
import resource
import signal
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc
import structlog
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from roost_common import limits, transport
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_common.folders import claim
from roost_proto import artifacts_pb2, control_pb2, link_pb2, scheduler_pb2, seldon_agent_pb2
from roost_scheduler.api.access import RequireToken, ensure_token
from roost_scheduler.api.artifact_service import ArtifactService
from roost_scheduler.api.binding import bind
from roost_scheduler.api.control_service import ControlService
from roost_scheduler.api.link_service import LinkService
from roost_scheduler.api.scheduler_service import SchedulerService
from roost_scheduler.api.seldon_agent_service import SeldonAgentService
from roost_scheduler.engine import Engine
from roost_scheduler.standby import SharedToken, Standby
from roost_scheduler.store.database import Database, StoreError
from roost_scheduler.store.sqlite import FILE_NAME, SqliteFile
from roost_scheduler.store.store import Store, inspect

STOP_SECONDS = 0.2
# The health service that a standby passes too. Every other passes only on the leader.
LIVENESS = "liveness"
SERVICES = {
    scheduler_pb2.DESCRIPTOR.services_by_name["Scheduler"]: SchedulerService,
    seldon_agent_pb2.DESCRIPTOR.services_by_name["AgentService"]: SeldonAgentService,
    control_pb2.DESCRIPTOR.services_by_name["Control"]: ControlService,
    link_pb2.DESCRIPTOR.services_by_name["Agents"]: LinkService,
    artifacts_pb2.DESCRIPTOR.services_by_name["Artifacts"]: ArtifactService,
}
_SERVICE_NAMES = [descriptor.full_name for descriptor in SERVICES]

log = structlog.get_logger()


@dataclass(frozen=True)
class Settings:
    listen: HostPort
    state_dir: Path
    token: str | None = None
    no_auth: bool = False
    plaintext: bool = False
    database: str | None = field(default=None, repr=False)  # A URL, which may hold a password.
    web: HostPort | None = None


def run(settings: Settings) -> None:
    for address in filter(None, (settings.listen, settings.web)):
        _check_exposure(settings, address)
    _allow_many_connections()
    # The state is a great many long-lived objects, which the default thresholds would scan again and again.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    uvloop.run(_serve_alone(settings) if settings.database is None else _serve_shared(settings, settings.database))
    log.info("stopped")


async def _serve_alone(settings: Settings) -> None:
    """The store is a file in the state folder. A scheduler that can no longer read it stops."""
    stopping, engine = _stop_signal(), Engine()
    with claim(settings.state_dir, "state folder"):
        _check_port(settings.listen)
        with closing(Store(database := _inspected(SqliteFile(settings.state_dir / FILE_NAME)))) as store:
            guards = [] if settings.no_auth else [RequireToken(ensure_token(settings.token, settings.state_dir))]
            engine.lead(store)
            async with (
                _web(settings, engine, guards[0] if guards else None),
                _listening(settings.listen, engine, guards, database) as checks,
            ):
                if error := await _see_out_term(engine, checks, stopping):
                    raise error


async def _serve_shared(settings: Settings, url: str) -> None:
    from roost_scheduler.store.postgres import Postgres

    stopping, engine = _stop_signal(), Engine()
    _check_port(settings.listen)
    database = _inspected(Postgres(url))
    token = None if settings.no_auth else SharedToken(settings.token, settings.state_dir)
    name = f"the scheduler at {settings.listen} on {socket.gethostname()}"
    with closing(Standby(engine, database, name, token)) as standby:
        await standby.try_to_lead()
        async with (
            _web(settings, engine, token),
            _listening(settings.listen, engine, [standby, token] if token else [standby], database) as checks,
        ):
            while await standby.wait_to_lead(stopping) and (error := await _see_out_term(engine, checks, stopping)):
                standby.step_down(error)
            standby.close()  # Before the server's last calls end, so that the next leader need not wait for them.


def _web(settings: Settings, engine: Engine, guard: RequireToken | None) -> AbstractAsyncContextManager[None]:
    if settings.web is None:
        return nullcontext()
    from roost_scheduler.web.server import serving

    _check_port(settings.web)
    return serving(settings.web, engine, guard)


def _stop_signal() -> asyncio.Future[None]:
    loop = asyncio.get_running_loop()
    stopping = loop.create_future()
    for each in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(each, stopping.cancel)
    return stopping


def _inspected(database: Database) -> Database:
    database.create_if_missing()
    inspect(database)
    return database


async def _see_out_term(
    engine: Engine, checks: health.aio.HealthServicer, stopping: asyncio.Future[None]
) -> StoreError | None:
    """Returns why the store was lost, or None on a signal."""
    await _set_health(checks, leads=True)
    ends: list[asyncio.Future[Any]] = [stopping, engine.term]
    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    engine.stop()
    await _set_health(checks, leads=False)
    return engine.term.result()


@asynccontextmanager
async def _listening(
    listen: HostPort, engine: Engine, guards: Sequence[grpc.aio.ServerInterceptor], database: Database
) -> AsyncIterator[health.aio.HealthServicer]:
    server = grpc.aio.server(interceptors=guards, options=transport.SERVER_OPTIONS)
    for descriptor, service in SERVICES.items():
        bind(server, descriptor, service(engine))
    engine.gateways.register(server)
    checks = health.aio.HealthServicer()
    await checks.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)
    await _set_health(checks, leads=engine.leads)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*_SERVICE_NAMES, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        server.add_insecure_port(str(listen))
    except RuntimeError:
        raise RoostError(f"cannot listen on {listen}") from None
    await server.start()
    log.info("listening", address=str(listen), store=database.name)
    try:
        yield checks
    finally:
        await server.stop(STOP_SECONDS)


async def _set_health(checks: health.aio.HealthServicer, *, leads: bool) -> None:
    answers = health_pb2.HealthCheckResponse
    for name in ("", *_SERVICE_NAMES):
        await checks.set(name, answers.SERVING if leads else answers.NOT_SERVING)


def _check_exposure(settings: Settings, address: HostPort) -> None:
    if address.is_loopback:
        return
    if settings.no_auth:
        raise RoostError(f"--no-auth would let anyone who can reach {address} run code: use it on loopback only")
    if not settings.plaintext:
        raise RoostError(
            f"{address} is not a loopback address, and tokens would cross the network unencrypted: "
            "add --plaintext if you secure that network yourself"
        )


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would keep agents out, in silence."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * limits.REPLICAS if hard == resource.RLIM_INFINITY else min(2 * limits.REPLICAS, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _check_port(listen: HostPort) -> None:
    """gRPC's own failure to bind is a screenful that does not name the cause."""
    try:
        socket.create_server(listen, family=socket.AF_INET6 if ":" in listen.host else socket.AF_INET).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise RoostError(f"cannot listen on {listen}: {cause.lower()}") from None
