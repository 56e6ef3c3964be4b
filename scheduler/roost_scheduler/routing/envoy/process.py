"""Runs Envoy for `roost gateway`: checks what can be checked first, and never leaves it behind."""

import contextlib
import json
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import httpx
import structlog

from roost_common.addresses import HostPort
from roost_common.envoy import parts, program
from roost_common.envoy.secrets import Secrets
from roost_common.errors import RoostError
from roost_scheduler.routing.envoy.bootstrap import Plan, bootstrap
from roost_scheduler.routing.envoy.greeting import Greeter
from roost_scheduler.routing.envoy.settings import Settings

log = structlog.get_logger()

DRAIN_SECONDS = 30.0
# The grace that an HTTP/2 caller has between being told to go away and the end of its new requests.
_GOODBYE_SECONDS = 0.2
_CHECK_SECONDS = 2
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
    settings.listen.listen().close()
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="roost-") as folder:
        greeter = Greeter(settings)
        plan = Plan(settings, greeter.accepted_token(find_token), Path(folder), Secrets(Path(folder)))
        transport_to_admin = httpx.HTTPTransport(uds=str(plan.socket("admin")))
        admin = httpx.Client(transport=transport_to_admin, base_url="http://envoy", trust_env=False)
        with admin, _started(executable, plan, threads) as envoy:
            try:
                _serve(envoy, admin, plan, greeter)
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


def _serve(envoy: subprocess.Popen[bytes], admin: httpx.Client, plan: Plan, greeter: Greeter) -> None:
    relay = threading.Thread(target=program.relay_errors, args=[envoy.stderr], daemon=True)
    relay.start()
    while envoy.poll() is None:
        with contextlib.suppress(httpx.TransportError):
            if admin.get("/ready").is_success:
                log.info("the gateway is serving", address=str(plan.settings.listen))
                break
        time.sleep(0.02)
    _watch_scheduler(relay, admin, plan, greeter)
    raise RoostError(f"Envoy ended with status {envoy.wait()}")


def _watch_scheduler(relay: threading.Thread, admin: httpx.Client, plan: Plan, greeter: Greeter) -> None:
    """Returns when Envoy's output ends. Envoy counts itself connected while it is still trying, so look at both."""
    failures = 0
    while relay.is_alive():
        relay.join(_CHECK_SECONDS)
        with contextlib.suppress(httpx.TransportError):
            stats = _stats(admin, r"control_plane\.connected_state|cluster\.scheduler\.upstream_cx_connect_fail")
            earlier, failures = failures, stats.get("upstream_cx_connect_fail", 0)
            if stats.get("connected_state") and failures == earlier:
                greeter.forget()
            else:
                greeter.explain_absence(plan.token)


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
    values = _stats(admin, rf"http\.gateway\.({requests}|{unsent})|server\.{threads}")
    return values[requests] > values[threads] or bool(values[unsent])


def _stats(admin: httpx.Client, pattern: str) -> dict[str, int]:
    """By the last part of each name."""
    stats = admin.get("/stats", params={"format": "json", "filter": f"^({pattern})$"}).json()["stats"]
    return {stat["name"].rpartition(".")[2]: stat["value"] for stat in stats if "name" in stat}
