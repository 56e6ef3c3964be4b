"""Starts the scheduler, and stops it on a signal."""

import asyncio
import gc
import os
import resource
import signal
import socket
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import grpc
import structlog
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from roost_common import limits, transport
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_common.folders import claim
from roost_proto import control_pb2, link_pb2, scheduler_pb2, seldon_agent_pb2
from roost_scheduler.api.access import RequireToken, ensure_token
from roost_scheduler.api.binding import bind
from roost_scheduler.api.control_service import ControlService
from roost_scheduler.api.link_service import LinkService
from roost_scheduler.api.scheduler_service import SchedulerService
from roost_scheduler.api.seldon_agent_service import SeldonAgentService
from roost_scheduler.engine import Engine
from roost_scheduler.store.sqlite import Store

STOP_SECONDS = 0.2
SERVICES = {
    scheduler_pb2.DESCRIPTOR.services_by_name["Scheduler"]: SchedulerService,
    seldon_agent_pb2.DESCRIPTOR.services_by_name["AgentService"]: SeldonAgentService,
    control_pb2.DESCRIPTOR.services_by_name["Control"]: ControlService,
    link_pb2.DESCRIPTOR.services_by_name["Agents"]: LinkService,
}

log = structlog.get_logger()


@dataclass(frozen=True)
class Settings:
    listen: HostPort
    state_dir: Path
    token: str | None = None
    no_auth: bool = False
    plaintext: bool = False


def run(settings: Settings) -> None:
    _check_exposure(settings)
    _allow_many_connections()
    with claim(settings.state_dir, "state folder"):
        _check_port(settings.listen)
        with closing(Store(settings.state_dir)) as store:
            token = None if settings.no_auth else ensure_token(settings.token, settings.state_dir)
            # The state is a great many long-lived objects, which the default thresholds would scan again and again.
            gc.freeze()
            gc.set_threshold(20_000, 20, 100)
            uvloop.run(_serve(settings, store, token))


async def _serve(settings: Settings, store: Store, token: str | None) -> None:
    stopping = asyncio.get_running_loop().create_future()
    for each in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(each, stopping.cancel)

    engine = Engine(store)
    server = grpc.aio.server(interceptors=[RequireToken(token)] if token else [], options=transport.SERVER_OPTIONS)
    await _add_services(server, engine)
    try:
        server.add_insecure_port(str(settings.listen))
    except RuntimeError:
        raise RoostError(f"cannot listen on {settings.listen}") from None
    await server.start()
    log.info("listening", address=str(settings.listen), state=str(settings.state_dir), models=len(engine.state.models))

    await asyncio.wait([stopping, engine.failure], return_when=asyncio.FIRST_COMPLETED)
    engine.stop()
    await server.stop(STOP_SECONDS)
    if engine.failure.done():
        engine.failure.result()
    log.info("stopped")


async def _add_services(server: grpc.aio.Server, engine: Engine) -> None:
    for descriptor, service in SERVICES.items():
        bind(server, descriptor, service(engine))
    engine.gateways.register(server)
    names = [descriptor.full_name for descriptor in SERVICES]
    checks = health.aio.HealthServicer()
    for name in names:
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)


def _check_exposure(settings: Settings) -> None:
    if settings.listen.is_loopback:
        return
    if settings.no_auth:
        raise RoostError(
            f"--no-auth would let anyone who can reach {settings.listen} run code: use it on loopback only"
        )
    if not settings.plaintext:
        raise RoostError(
            f"{settings.listen} is not a loopback address, and tokens would cross the network unencrypted: "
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
