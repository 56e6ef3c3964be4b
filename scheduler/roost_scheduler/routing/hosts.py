"""Replicas' DNS names, turned into the IP addresses that Envoy needs."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import structlog

log = structlog.get_logger()

# A name that comes up in a change is asked for again if its answer is older than this: its replica may be a new one.
FRESH_SECONDS = 1.0
REFRESH_SECONDS = 5.0
# A slow DNS server holds a change up for this long, unless a name has never been asked for.
PATIENCE_SECONDS = 0.25


@dataclass(slots=True)
class _Host:
    ip: str | None = None
    answered_at: float | None = None
    lookup: asyncio.Task[None] | None = None


class Hosts:
    """Remembers each name's last good answer. Calls `moved` when an answer differs from the one before."""

    def __init__(self, moved: Callable[[], None]) -> None:
        self._moved = moved
        self._hosts: dict[str, _Host] = {}

    def ip(self, name: str) -> str | None:
        return self._hosts[name].ip if name in self._hosts else None

    async def learn(self, names: Iterable[str]) -> None:
        lookups = [lookup for name in names if (lookup := self._ask(name, FRESH_SECONDS))]
        if not lookups:
            return
        await asyncio.wait(lookups, timeout=PATIENCE_SECONDS)
        # With no answer at all, a restarted scheduler would take working routes away from a gateway.
        if first := [host.lookup for host in self._hosts.values() if host.lookup and host.answered_at is None]:
            await asyncio.wait(first)

    def refresh(self, in_use: set[str]) -> None:
        """Asks again, in the background, for the names in use, and forgets those long out of use."""
        for name in self._hosts.keys() - in_use:
            host = self._hosts[name]
            if not host.lookup and not _younger(host, REFRESH_SECONDS):
                del self._hosts[name]
        for name in in_use:
            self._ask(name, REFRESH_SECONDS)

    def _ask(self, name: str, fresh_for: float) -> asyncio.Task[None] | None:
        host = self._hosts.get(name) or self._hosts.setdefault(name, _Host())
        if host.lookup or _younger(host, fresh_for):
            return host.lookup
        if literal := _as_ip(name):
            host.ip, host.answered_at = literal, time.monotonic()
        else:
            host.lookup = asyncio.create_task(self._look_up(name, host))
        return host.lookup

    async def _look_up(self, name: str, host: _Host) -> None:
        is_first, ips = host.answered_at is None, []
        try:
            ips = await asyncio.to_thread(_resolve, name)
        except (OSError, ValueError) as error:
            if is_first:
                log.warning("a replica's host has no address, so gateways cannot reach it", host=name, error=str(error))
        host.answered_at, host.lookup = time.monotonic(), None
        if ips and host.ip not in ips:
            host.ip = ips[0]
            if not is_first:
                self._moved()


def _younger(host: _Host, seconds: float) -> bool:
    return host.answered_at is not None and time.monotonic() - host.answered_at < seconds


def _resolve(name: str) -> list[str]:
    """IPv4 first: servers that are told `localhost` seldom listen on IPv6."""
    answers = sorted(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM), key=lambda answer: answer[0])
    return [ip for answer in answers if (ip := _as_ip(str(answer[4][0])))]


def _as_ip(text: str) -> str | None:
    """The address as Envoy spells it, which is how the filter must ask for it."""
    for family in (socket.AF_INET, socket.AF_INET6):
        with contextlib.suppress(OSError, ValueError):
            return socket.inet_ntop(family, socket.inet_pton(family, text))
    return None
