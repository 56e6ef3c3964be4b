"""A scheduler, a gateway and some agents, as children of this process."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import httpx

from roost.client import Client
from roost.errors import NotFound, Unavailable
from roost.local import members, preparation, shares
from roost.local.members import Member
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_common.folders import claim
from roost_common.tokens import find_token

SERVER = "mlserver"  # What Seldon's manifests call it.
ANY_PORT = HostPort("127.0.0.1", 0)

_PATIENCE_SECONDS = 180
_POLL_SECONDS = 0.05
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True)
class Settings:
    state_dir: Path
    listen: HostPort
    gateway: HostPort
    replicas: int = 2
    token: str | None = None
    plaintext: bool = False
    web: HostPort = ANY_PORT


@contextlib.contextmanager
def running(settings: Settings, say: Callable[[str], None]) -> Iterator["Cluster"]:
    """A cluster that is ready for work. SIGINT and SIGTERM raise KeyboardInterrupt, and it stops on the way out."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    preparation.require_local_extra()
    with claim(settings.state_dir, "state folder"):
        pass  # From here on, that claim is the scheduler's.
    with claim(settings.state_dir / "logs", "log folder"):
        wanted = {"--listen": settings.listen, "--gateway": settings.gateway, "--web": settings.web}
        listen, gateway, web = preparation.free_addresses(wanted)
        cluster = Cluster(replace(settings, listen=listen, gateway=gateway, web=web), preparation.install_mlserver(say))
        try:
            cluster.start()
            yield cluster
        finally:
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            cluster.stop()


class Cluster:
    client: Client

    def __init__(self, settings: Settings, mlserver_python: Path) -> None:
        self.settings, self.mlserver_python = settings, mlserver_python
        self.scheduler, self.gateway = _as_called(settings.listen), _as_called(settings.gateway)
        self.web = _as_called(settings.web)
        self.logs = settings.state_dir / "logs"
        self.shares = shares.of_this_machine(settings.replicas)
        self.members: list[Member] = []
        self.agents: list[Member] = []

    @property
    def variables(self) -> dict[str, str]:
        """What points a command at this cluster."""
        return {
            "ROOST_SCHEDULER": str(self.scheduler),
            "ROOST_GATEWAY": str(self.gateway),
            "ROOST_STATE_DIR": str(self.settings.state_dir),
        }

    @property
    def environment(self) -> dict[str, str]:
        """The user's own ROOST_* variables are left out: each is a flag, and was meant for some other command."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ROOST_")}
        return inherited | self.variables | ({"ROOST_TOKEN": self.settings.token} if self.settings.token else {})

    def start(self) -> None:
        settings, plaintext = self.settings, ["--plaintext"] * self.settings.plaintext
        self._add("scheduler", "scheduler", f"--listen={settings.listen}", f"--web={settings.web}", *plaintext)
        self._add("gateway", "gateway", f"--listen={settings.gateway}", *plaintext)
        for index, share in enumerate(self.shares):
            flags = [f"--server={SERVER}", f"--replica={index}", "--run-jobs", "--image=*", *share.flags]
            self.agents.append(self._add(f"agent-{index}", "agent", *flags))

        self.until(self._gateway_serves, "the gateway to serve")  # It serves only once the scheduler has taken it in.
        token = find_token(settings.token, settings.state_dir)
        self.client = Client(str(self.scheduler), token=token, gateway=str(self.gateway), tls_ca="")
        self.until(self.has_every_replica, "the agents to connect")

    def stop(self) -> None:
        """The scheduler goes first. It then sees no replica leave, and the agents have nobody to drain for."""
        members.stop(self.members[:1])
        members.stop(self.members[1:])

    @contextlib.contextmanager
    def without(self, member: Member) -> Iterator[None]:
        """Kills a member, and starts it again afterwards."""
        member.kill()
        self.members.remove(member)
        yield
        member.start()
        self.members.append(member)

    def until(self, holds: Callable[[], object], what: str) -> None:
        """Waits for a condition. The death of a member ends the wait, with its cause."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not holds():
            for member in self.members:
                if not member.process.running:
                    raise RoostError(member.cause_of_death())
            if time.monotonic() > deadline:
                raise RoostError(f"waited {_PATIENCE_SECONDS} s for {what}; the logs are in {self.logs}")
            time.sleep(_POLL_SECONDS)

    def has_every_replica(self) -> bool:
        try:
            connected = {replica.index for replica in self.client.server(SERVER).replicas}
        except (NotFound, Unavailable):
            return False
        return connected.issuperset(range(self.settings.replicas))

    def _add(self, name: str, *arguments: str) -> Member:
        self.members.append(Member(name, list(arguments), self.environment, self.logs / f"{name}.log"))
        return self.members[-1]

    def _gateway_serves(self) -> bool:
        try:
            # There is no TLS here, and loading the certificates for each poll would slow the cluster's start.
            return httpx.get(f"http://{self.gateway}/v2/health/ready", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False


def _as_called(listen: HostPort) -> HostPort:
    return listen._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listen.host, listen.host))
