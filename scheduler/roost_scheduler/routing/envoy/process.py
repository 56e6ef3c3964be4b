"""Runs Envoy for `roost gateway`: checks what can be checked first, and never leaves it behind."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import grpc
import httpx
import structlog

from roost_common import transport
from roost_common.addresses import HostPort
from roost_common.envoy import parts, program
from roost_common.envoy.secrets import Secrets
from roost_common.errors import RoostError
from roost_common.tls import Tls
from roost_proto.xds import gateway_pb2, gateway_pb2_grpc
from roost_scheduler.routing.envoy.bootstrap import Plan, bootstrap
from roost_scheduler.routing.envoy.settings import Settings

log = structlog.get_logger()

DRAIN_SECONDS = 30.0
# The grace that an HTTP/2 caller has between being told to go away and the end of its new requests.
_GOODBYE_SECONDS = 0.2
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Its input closes when this process ends, however that happens.
_KEEPER = 'read -r _; kill -9 "$0"; rm -rf "$1"'


def write_bootstrap(file: Path, settings: Settings, token: str | None) -> None:
    """For an Envoy that has a container to itself. The file holds the token, so only its owner can read it."""
    plan = Plan(_checked(settings), token, Path("/tmp"), Secrets(file.parent.absolute()))
    try:
        content = json.dumps(bootstrap(plan), indent=2)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, "bootstrap")
            draft.touch(0o600)
            draft.write_text(content)
            draft.replace(file)
    except OSError as error:
        raise RoostError(f"cannot write {file}: {error.strerror}") from None


def run(settings: Settings, find_token: Callable[[], str | None], threads: int | None) -> None:
    """Serves until SIGTERM or SIGINT, and then until the requests in flight end or a second signal comes."""
    executable, settings = program.find(), _checked(settings)
    _check_free(settings.listen)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="roost-") as folder:
        plan = Plan(settings, _accepted_token(settings, find_token), Path(folder), Secrets(Path(folder)))
        transport_to_admin = httpx.HTTPTransport(uds=str(plan.socket("admin")))
        admin = httpx.Client(transport=transport_to_admin, base_url="http://envoy", trust_env=False)
        with admin, _started(executable, plan, threads) as envoy:
            try:
                _serve(envoy, admin, settings.listen)
            except KeyboardInterrupt:
                _drain(admin)


def _checked(settings: Settings) -> Settings:
    settings = replace(settings, listen=_numeric(settings.listen))
    settings.check()
    return settings


def _numeric(listen: HostPort) -> HostPort:
    try:
        return listen if ":" in listen.host else HostPort(socket.gethostbyname(listen.host), listen.port)
    except (OSError, UnicodeError):
        raise RoostError(f"cannot listen on {listen}: that host has no address") from None


def _check_free(listen: HostPort) -> None:
    try:
        socket.create_server(listen, family=socket.AF_INET6 if ":" in listen.host else socket.AF_INET).close()
    except OSError as error:
        raise RoostError(f"cannot listen on {listen}: {os.strerror(error.errno or 0).lower()}") from None


def _accepted_token(settings: Settings, find_token: Callable[[], str | None]) -> str | None:
    """Waits for a scheduler. One that is starting for the first time may have yet to write its token."""
    has_said = False
    while True:
        for scheduler in settings.schedulers:
            token = find_token()
            code = _greet(scheduler, settings.to_scheduler, token)
            if code is grpc.StatusCode.OK:
                return token
            if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED) and token == find_token():
                problem = "refused the token" if token else "needs a token"
                raise RoostError(
                    f"the scheduler at {scheduler} {problem}: set ROOST_TOKEN to what `roost token` prints"
                )
            if code is grpc.StatusCode.UNIMPLEMENTED:
                raise RoostError(f"what listens at {scheduler} is not a Roost scheduler")
        if not has_said:
            log.info("waiting for a scheduler", scheduler=",".join(map(str, settings.schedulers)))
            has_said = True
        time.sleep(0.1)


def _greet(scheduler: HostPort, tls: Tls, token: str | None) -> grpc.StatusCode:
    ca, cert, key = tls.read()
    target, options = f"dns:///{scheduler}", transport.CHANNEL_OPTIONS
    credentials = grpc.ssl_channel_credentials(ca, key, cert)
    with (
        grpc.secure_channel(target, credentials, options) if tls else grpc.insecure_channel(target, options) as channel
    ):
        try:
            gateway_pb2_grpc.GatewaysStub(channel).Greet(gateway_pb2.Greeting(), 3, transport.bearer(token))
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


@contextlib.contextmanager
def _started(executable: str, plan: Plan, threads: int | None) -> Iterator[subprocess.Popen[bytes]]:
    configuration = bootstrap(plan) | {"admin": {"address": parts.address(plan.socket("admin"))}}
    # A file with no name, for the token's sake.
    with tempfile.TemporaryFile("w+", dir=plan.sockets) as file:
        json.dump(configuration, file)
        file.seek(0)
        command = program.command(executable, Path(f"/dev/fd/{file.fileno()}"), threads)
        # In sessions of their own, so that Ctrl-C reaches neither before the drain.
        envoy = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=[file.fileno()], start_new_session=True
        )
    keep = ["/bin/sh", "-c", _KEEPER, str(envoy.pid), str(plan.sockets)]
    with envoy, subprocess.Popen(keep, stdin=subprocess.PIPE, start_new_session=True) as keeper:
        try:
            yield envoy
        finally:
            keeper.kill()
            envoy.kill()


def _serve(envoy: subprocess.Popen[bytes], admin: httpx.Client, listen: HostPort) -> None:
    relay = threading.Thread(target=program.relay_errors, args=[envoy.stderr], daemon=True)
    relay.start()
    while envoy.poll() is None:
        with contextlib.suppress(httpx.TransportError):
            if admin.get("/ready").is_success:
                log.info("the gateway is serving", address=str(listen))
                break
        time.sleep(0.02)
    status = envoy.wait()
    relay.join()
    raise RoostError(f"Envoy ended with status {status}")


def _drain(admin: httpx.Client) -> None:
    deadline = time.monotonic() + DRAIN_SECONDS
    with contextlib.suppress(httpx.TransportError):
        if not admin.get("/ready").is_success:
            return
        # The first asks callers to close their connections, and the second takes no new ones.
        admin.post("/healthcheck/fail")
        admin.post("/drain_listeners")
        time.sleep(_GOODBYE_SECONDS)
        while _is_busy(admin) and time.monotonic() < deadline:
            time.sleep(0.02)


def _is_busy(admin: httpx.Client) -> bool:
    """Each thread has one request of its own that never ends. A reply may be over, and yet wait to be sent."""
    requests, unsent, threads = "downstream_rq_active", "downstream_cx_tx_bytes_buffered", "concurrency"
    wanted = rf"^(http\.gateway\.({requests}|{unsent})|server\.{threads})$"
    stats = admin.get("/stats", params={"format": "json", "filter": wanted}).json()["stats"]
    values = {stat["name"].rpartition(".")[2]: stat["value"] for stat in stats if "name" in stat}
    return bool(values[requests] > values[threads] or values[unsent])
