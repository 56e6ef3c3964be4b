"""One Envoy's delta xDS stream: what it has asked for, what it holds and what it has accepted."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from roost_proto.xds import envoy_pb2 as xds
from roost_scheduler.routing.signal import Signal


class ResourceRefused(Exception):
    """Envoy did not accept a resource."""


class Discovery:
    def __init__(self, write: Callable[[xds.DeltaDiscoveryResponse], Awaitable[None]]) -> None:
        self._write = write
        self._heard = Signal()
        self._subscriptions: dict[str, set[str]] = {}
        self._versions: dict[tuple[str, str], str] = {}
        self._unanswered: set[str] = set()
        self.responses = 0

    async def listen(self, requests: AsyncIterator[xds.DeltaDiscoveryRequest]) -> None:
        async for request in requests:
            if request.HasField("error_detail"):
                raise ResourceRefused(request.error_detail.message)
            self._subscriptions.setdefault(request.type_url, set()).update(request.resource_names_subscribe)
            for name, version in request.initial_resource_versions.items():
                self._versions[request.type_url, name] = version
            self._unanswered.discard(request.response_nonce)
            self._heard.notify()

    async def subscribed(self, kind: str, names: Iterable[str] = ()) -> None:
        wanted = set(names)
        await self._heard.until(lambda: kind in self._subscriptions and wanted <= self._subscriptions[kind])

    def version(self, kind: str, name: str) -> str:
        return self._versions.get((kind, name), "")

    async def send(self, kind: str, resources: Iterable[xds.Resource]) -> None:
        """Sends those that Envoy lacks. It applies what it is sent in order."""
        if news := [resource for resource in resources if resource.version != self.version(kind, resource.name)]:
            self._versions.update(((kind, resource.name), resource.version) for resource in news)
            self.responses += 1
            self._unanswered.add(str(self.responses))
            await self._write(xds.DeltaDiscoveryResponse(type_url=kind, resources=news, nonce=str(self.responses)))

    async def accepted(self) -> None:
        await self._heard.until(lambda: not self._unanswered)
