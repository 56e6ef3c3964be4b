"""Starts the scheduler, and stops it on a signal."""

import asyncio
import gc
import resource
import signal
import socket
from collections.abc import AsyncIterator, Mapping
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
from roost_common.roles import Grant
from roost_common.tls import PLAINTEXT, Tls
from roost_proto import access_pb2, artifacts_pb2, control_pb2, link_pb2, scheduler_pb2, seldon_agent_pb2
from roost_scheduler.api.access import Guard
from roost_scheduler.api.access_service import AccessService
from roost_scheduler.api.artifact_service import ArtifactService
from roost_scheduler.api.binding import bind
from roost_scheduler.api.certificates import ServerCertificate
from roost_scheduler.api.control_service import ControlService
from roost_scheduler.api.link_service import LinkService
from roost_scheduler.api.scheduler_service import SchedulerService
from roost_scheduler.api.seldon_agent_service import SeldonAgentService
from roost_scheduler.api.tokens import FirstToken
from roost_scheduler.engine import Engine
from roost_scheduler.standby import Standby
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
_ACCESS = access_pb2.DESCRIPTOR.services_by_name["Access"]
_SERVICE_NAMES = [descriptor.full_name for descriptor in (*SERVICES, _ACCESS)]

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
    tls: Tls = PLAINTEXT  # With a trust root, every caller must show a certificate.
    certified: Mapping[str, Grant] = field(default_factory=dict)  # Roles for the names in callers' certificates.


def run(settings: Settings) -> None:
    settings.tls.read()
    settings.tls.check_dates()
    _check_exposure(settings, settings.listen, is_encrypted=bool(settings.tls))
    if settings.web:
        _check_exposure(settings, settings.web, is_encrypted=False)
    _allow_many_connections()
    # The state is a great many long-lived objects, which the default thresholds would scan again and again.
    # Each scan stops everything, so the young are scanned in small lots.
    gc.freeze()
    gc.set_threshold(10_000, 2, 300)
    uvloop.run(_serve_alone(settings) if settings.database is None else _serve_shared(settings, settings.database))
    log.info("stopped")


async def _serve_alone(settings: Settings) -> None:
    """The store is a file in the state folder. A scheduler that can no longer read it stops."""
    stopping, engine = _stop_signal(), Engine()
    with claim(settings.state_dir, "state folder"):
        settings.listen.listen().close()
        with closing(Store(database := _inspected(SqliteFile(settings.state_dir / FILE_NAME)))) as store:
            if token := _first_token(settings):
                token.settle_alone()
            guard = _guard(settings, engine, token)
            engine.lead(store)
            async with (
                _web(settings, engine, guard),
                _listening(settings, engine, guard, database) as checks,
            ):
                if error := await _see_out_term(engine, checks, stopping):
                    raise error


async def _serve_shared(settings: Settings, url: str) -> None:
    from roost_scheduler.store.postgres import Postgres

    stopping, engine = _stop_signal(), Engine()
    settings.listen.listen().close()
    database = _inspected(Postgres(url))
    guard = _guard(settings, engine, token := _first_token(settings))
    name = f"the scheduler at {settings.listen} on {socket.gethostname()}"
    with closing(Standby(engine, database, name, token)) as standby:
        await standby.try_to_lead()
        async with (
            _web(settings, engine, guard),
            _listening(settings, engine, guard, database, standby) as checks,
        ):
            while await standby.wait_to_lead(stopping) and (error := await _see_out_term(engine, checks, stopping)):
                standby.step_down(error)
            standby.close()  # Before the server's last calls end, so that the next leader need not wait for them.


def _web(settings: Settings, engine: Engine, guard: Guard | None) -> AbstractAsyncContextManager[None]:
    if settings.web is None:
        return nullcontext()
    from roost_scheduler.web.server import serving

    settings.web.listen().close()
    return serving(settings.web, engine, guard)


def _first_token(settings: Settings) -> FirstToken | None:
    return None if settings.no_auth else FirstToken(settings.token, settings.state_dir)


def _guard(settings: Settings, engine: Engine, token: FirstToken | None) -> Guard | None:
    return Guard(engine, token, settings.certified if settings.tls.ca else None) if token else None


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
    settings: Settings, engine: Engine, guard: Guard | None, database: Database, standby: Standby | None = None
) -> AsyncIterator[health.aio.HealthServicer]:
    server = grpc.aio.server(interceptors=[each for each in (standby, guard) if each], options=transport.SERVER_OPTIONS)
    for descriptor, service in SERVICES.items():
        bind(server, descriptor, service(engine))
    bind(server, _ACCESS, AccessService(engine, guard))
    engine.gateways.register(server)
    checks = health.aio.HealthServicer()
    await checks.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)
    await _set_health(checks, leads=engine.leads)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*_SERVICE_NAMES, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    _open_port(server, settings.listen, settings.tls)
    await server.start()
    log.info("listening", address=str(settings.listen), tls=bool(settings.tls), store=database.name)
    try:
        yield checks
    finally:
        await server.stop(STOP_SECONDS)


def _open_port(server: grpc.aio.Server, listen: HostPort, tls: Tls) -> None:
    try:
        if tls:
            server.add_secure_port(str(listen), ServerCertificate(tls).credentials)
        else:
            server.add_insecure_port(str(listen))
    except RuntimeError:
        raise RoostError(f"cannot listen on {listen}") from None


async def _set_health(checks: health.aio.HealthServicer, *, leads: bool) -> None:
    answers = health_pb2.HealthCheckResponse
    for name in ("", *_SERVICE_NAMES):
        await checks.set(name, answers.SERVING if leads else answers.NOT_SERVING)


def _check_exposure(settings: Settings, address: HostPort, *, is_encrypted: bool) -> None:
    if address.is_loopback:
        return
    if settings.no_auth:
        raise RoostError(f"--no-auth would let anyone who can reach {address} run code: use it on loopback only")
    if not (is_encrypted or settings.plaintext):
        remedy = "give --tls-cert and --tls-key, or " if address is settings.listen else ""
        raise RoostError(
            f"{address} is not a loopback address, and tokens would cross the network unencrypted: "
            f"{remedy}add --plaintext if you secure that network yourself"
        )


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would keep agents out, in silence."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * limits.REPLICAS if hard == resource.RLIM_INFINITY else min(2 * limits.REPLICAS, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
