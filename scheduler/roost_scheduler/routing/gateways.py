"""The scheduler's side of every gateway."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

import grpc

from roost_scheduler.core.routes import Endpoint, GatewayEvent, RequestsEnded, Route


class Gateways:
    def __init__(self, tell: Callable[[GatewayEvent], None], wake: Callable[[str], Awaitable[Route | str]]) -> None:
        self._tell, self._wake = tell, wake

    def register(self, server: grpc.aio.Server) -> None:
        """Adds the services that gateways call."""

    def reset(self, revision: int, routes: Mapping[str, Route]) -> None:
        """Replaces the whole table."""

    def publish(self, revision: int, changes: Mapping[str, Route | None]) -> None:
        """Changes some routes. None removes one."""

    def await_idle(self, endpoints: Sequence[Endpoint]) -> None:
        """Tells `RequestsEnded` once no request is in flight to these endpoints."""
        self._tell(RequestsEnded(tuple(endpoints)))
