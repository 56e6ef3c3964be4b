"""Copies that have lost their routes, and wait for their last requests to end."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from roost_scheduler.core.models.copies import REQUEST_PATIENCE
from roost_scheduler.core.routes import Endpoint
from roost_scheduler.routing import lines
from roost_scheduler.routing.gateway import Gateway

# The core has given up by then.
FORGET_SECONDS = REQUEST_PATIENCE + 5


class _Wait(NamedTuple):
    copy: str
    revision: int
    since: float


class Unloads:
    def __init__(self) -> None:
        self._waits: dict[Endpoint, _Wait] = {}
        self._departed: dict[str, Gateway] = {}

    def add(self, endpoints: Iterable[Endpoint], revision: int) -> None:
        now = time.monotonic()
        self._waits.update((endpoint, _Wait(lines.copy_name(endpoint), revision, now)) for endpoint in endpoints)

    def remember(self, departed: Gateway, seconds: float, then: Callable[[], None]) -> None:
        """A gateway that has lost its stream may well be serving still, so what it last held stays in use a while."""

        def give_up() -> None:
            if self._departed.get(departed.name) is departed:
                self.forget(departed.name)
                then()

        self._departed[departed.name] = departed
        asyncio.get_running_loop().call_later(seconds, give_up)

    def forget(self, name: str) -> None:
        self._departed.pop(name, None)

    def take_idle(self, gateways: Collection[Gateway]) -> tuple[Endpoint, ...]:
        """Those that no gateway uses. Gateways that still use the others are watched."""
        idle, waits, oldest = [], {}, time.monotonic() - FORGET_SECONDS
        for endpoint, wait in self._waits.items():
            users = [gateway for gateway in (*gateways, *self._departed.values()) if wait.copy in gateway.held]
            if not users and all(gateway.revision >= wait.revision for gateway in gateways):
                idle.append(endpoint)
            elif wait.since > oldest:
                waits[endpoint] = wait
                for gateway in users:
                    gateway.watch()
        self._waits = waits
        return tuple(idle)
