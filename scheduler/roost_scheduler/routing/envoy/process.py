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
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import grpc
import httpx
import structlog

from roost_common import transport
from roost_common.addresses import HostPort
from roost_common.envoy import parts, program
from roost_common.errors import RoostError
from roost_proto.xds import gateway_pb2, gateway_pb2_grpc
from roost_scheduler.routing.envoy.bootstrap import Settings, bootstrap

log = structlog.get_logger()

DRAIN_SECONDS = 30.0
# The grace that an HTTP/2 caller has between being told to go away and the end of its new requests.
_GOODBYE_SECONDS = 0.2
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Its input closes when this process ends, however that happens.
_KEEPER = 'read -r _; kill -9 "$0"; rm -rf "$1"'


def write_bootstrap(file: Path, listen: HostPort, schedulers: Sequence[HostPort], token: str | None) -> None:
    """For an Envoy that has a container to itself. The file holds the token, so only its owner can read it."""
    content = json.dumps(bootstrap(Settings(_numeric(listen), schedulers, token, Path("/tmp"))), indent=2)
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, "bootstrap")
            draft.touch(0o600)
            draft.write_text(content)
            draft.replace(file)
    except OSError as error:
        raise RoostError(f"cannot write {file}: {error.strerror}") from None


def run(
    listen: HostPort, schedulers: Sequence[HostPort], find_token: Callable[[], str | None], threads: int | None
) -> None:
    """Serves until SIGTERM or SIGINT, and then until the requests in flight end or a second signal comes."""
    executable, listen = program.find(), _numeric(listen)
    _check_free(listen)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="roost-") as folder:
        settings = Settings(listen, schedulers, _accepted_token(schedulers, find_token), Path(folder))
        transport_to_admin = httpx.HTTPTransport(uds=str(settings.socket("admin")))
        admin = httpx.Client(transport=transport_to_admin, base_url="http://envoy", trust_env=False)
        with admin, _started(executable, settings, threads) as envoy:
            try:
                _serve(envoy, admin, listen)
            except KeyboardInterrupt:
                _drain(admin)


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


def _accepted_token(schedulers: Sequence[HostPort], find_token: Callable[[], str | None]) -> str | None:
    """Waits for a scheduler. One that is starting for the first time may have yet to write its token."""
    has_said = False
    while True:
        for scheduler in schedulers:
            token = find_token()
            code = _greet(scheduler, token)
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
            log.info("waiting for a scheduler", scheduler=",".join(map(str, schedulers)))
            has_said = True
        time.sleep(0.1)


def _greet(scheduler: HostPort, token: str | None) -> grpc.StatusCode:
    with grpc.insecure_channel(f"dns:///{scheduler}", transport.CHANNEL_OPTIONS) as channel:
        try:
            gateway_pb2_grpc.GatewaysStub(channel).Greet(gateway_pb2.Greeting(), 3, transport.bearer(token))
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


@contextlib.contextmanager
def _started(executable: str, settings: Settings, threads: int | None) -> Iterator[subprocess.Popen[bytes]]:
    configuration = bootstrap(settings) | {"admin": {"address": parts.address(settings.socket("admin"))}}
    # A file with no name, for the token's sake.
    with tempfile.TemporaryFile("w+", dir=settings.sockets) as file:
        json.dump(configuration, file)
        file.seek(0)
        command = program.command(executable, Path(f"/dev/fd/{file.fileno()}"), threads)
        # In sessions of their own, so that Ctrl-C reaches neither before the drain.
        envoy = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=[file.fileno()], start_new_session=True
        )
    keep = ["/bin/sh", "-c", _KEEPER, str(envoy.pid), str(settings.sockets)]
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
