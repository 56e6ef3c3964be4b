"""What every server that is driven over HTTP has in common."""

import asyncio
import contextlib
from abc import abstractmethod
from collections.abc import AsyncIterator, Collection
from pathlib import Path
from typing import Any, ClassVar

import httpx

from roost_agent.backends import programs
from roost_agent.backends.interface import Connection, Endpoint, ServerGoneError
from roost_agent.reconciler import CopyId
from roost_common.addresses import HostPort


async def polling() -> AsyncIterator[None]:
    """Moments at which to ask again. What has taken long is asked after less often."""
    pause = 0.005
    while True:
        yield
        await asyncio.sleep(pause)
        pause = min(pause * 1.2, 0.25)


class RestConnection(Connection):
    """No connection stays open to break, so a server that was restarted shows by the copies that it has lost."""

    LIVENESS: ClassVar[str]  # A path.

    def __init__(self, endpoint: Endpoint) -> None:
        self._client = httpx.AsyncClient(
            base_url=f"http://{HostPort(endpoint.host, endpoint.http_port)}",
            # A server may close an idle connection just as it is used, which would pass for its death.
            limits=httpx.Limits(max_keepalive_connections=0),
            timeout=httpx.Timeout(None, connect=10),
            trust_env=False,
        )
        self._held: dict[CopyId, object] = {}  # Each with a token that tells this load of it from the next.

    @abstractmethod
    async def _load(self, copy: CopyId, folder: Path) -> None: ...

    @abstractmethod
    async def _unload(self, copy: CopyId) -> None: ...

    @abstractmethod
    async def _serving(self, copies: Collection[CopyId]) -> Collection[CopyId]:
        """Those of `copies` that can answer."""

    async def established(self) -> None:
        async for _ in polling():
            with contextlib.suppress(ServerGoneError):
                await self.ping()
                if (await self._call("GET", self.LIVENESS)).is_success:
                    return

    async def broken(self) -> None:
        await asyncio.Future()

    async def ping(self) -> None:
        await self._call("GET", self.LIVENESS)

    async def casualties(self) -> list[CopyId]:
        if not (asked := dict(self._held)):
            return []
        missing = asked.keys() - await self._serving(asked)
        lost = [copy for copy in missing if self._held.get(copy) is asked[copy]]
        for copy in lost:
            del self._held[copy]
        return lost

    async def is_loaded(self, copy: CopyId) -> bool:
        if await self._serving([copy]):
            self._held[copy] = object()
        return copy in self._held

    async def load(self, copy: CopyId, folder: Path) -> None:
        await self._load(copy, folder)
        self._held[copy] = object()

    async def measured(self, folder: Path) -> int:
        return await asyncio.to_thread(programs.memory_of, folder)

    async def unload(self, copy: CopyId) -> None:
        self._held.pop(copy, None)
        await self._unload(copy)

    async def close(self) -> None:
        await self._client.aclose()

    async def _call(self, method: str, path: str, **request: Any) -> httpx.Response:
        if self._client.is_closed:
            raise ServerGoneError
        try:
            return await self._client.request(method, path, **request)
        except httpx.TransportError:
            raise ServerGoneError from None
