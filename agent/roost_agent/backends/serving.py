"""A backend that fetches artifacts and loads them into a real inference server, of any kind."""

import asyncio
import contextlib
from collections.abc import Callable

from roost_agent.artifacts.fetcher import Fetcher
from roost_agent.artifacts.store import ARTIFACT, Store
from roost_agent.backends.interface import Driver, Endpoint, ServerGoneError
from roost_agent.backends.servers import Server
from roost_agent.reconciler import CopyId, Death
from roost_agent.tasks import Progress, Turnstile
from roost_agent.wire import Assignment
from roost_common.errors import RoostError
from roost_proto import scheduler_pb2

_CALLS_AT_ONCE = 4
_UNLOAD_SECONDS = 10


class ServingBackend:
    def __init__(self, driver: Driver, server: Server, store: Store) -> None:
        self._driver = driver
        self._server = server
        self._store = store
        self._fetcher = Fetcher()
        self._loading = Turnstile(_CALLS_AT_ONCE)
        self._unloading = asyncio.Semaphore(_CALLS_AT_ONCE)

    @property
    def capabilities(self) -> tuple[str, ...]:
        return self._driver.capabilities

    @property
    def endpoint(self) -> Endpoint:
        return self._server.endpoint

    async def run(self, on_death: Callable[[Death], None]) -> None:
        with contextlib.closing(self._fetcher):
            await self._server.run(on_death)

    async def available(self) -> None:
        await self._server.available()

    async def unavailable(self) -> None:
        await self._server.unavailable()

    async def take_stock(self) -> list[tuple[Assignment, bool]]:
        whole, damaged = await asyncio.to_thread(self._store.take_stock)
        for copy in damaged:
            with contextlib.suppress(RoostError):
                await self.unload(copy)

        async def ask_server() -> list[tuple[Assignment, bool]]:
            connection = self._server.connection()
            return [(assignment, await connection.is_loaded(assignment.copy)) for assignment in whole]

        return await self._server.persistently(ask_server)

    async def load(self, assignment: Assignment, progress: Progress) -> None:
        copy, spec = assignment.copy, assignment.model.modelSpec
        _refuse_what_cannot_be_honoured(spec)
        if not self._store.holds(copy):
            staging = self._store.staging_folder(copy)
            await self._fetcher.fetch(spec.uri, staging / ARTIFACT, progress)
            self._driver.prepare(assignment, staging)
            self._store.publish(assignment)
        async with self._loading.turn(progress):
            await self._server.persistently(lambda: self._server.connection().load(copy, self._store.folder(copy)))

    async def unload(self, copy: CopyId) -> None:
        if self._store.was_published(copy):
            async with self._unloading:
                await self._unload_from_server(copy)
        await asyncio.to_thread(self._store.remove, copy)

    async def _unload_from_server(self, copy: CopyId) -> None:
        try:
            async with asyncio.timeout(_UNLOAD_SECONDS):
                await self._server.connection().unload(copy)
        except ServerGoneError:
            pass  # It took the copy with it.
        except TimeoutError:
            # Code that never yields holds up every model in the server, and only the server's end stops it.
            if not (self._driver.activity().running == copy and self._server.kill()):
                raise RoostError(f"the server did not answer an unload within {_UNLOAD_SECONDS} s") from None


def _refuse_what_cannot_be_honoured(spec: scheduler_pb2.ModelSpec) -> None:
    if secret := spec.storageConfig.storageSecretName:
        raise RoostError(
            f"storageSecretName (secretName) {secret!r} cannot be honoured: "
            "remove it, and give the agent the storage credentials in its environment"
        )
    if kind := spec.WhichOneof("model_spec"):
        raise RoostError(f"{kind} cannot be honoured: this agent serves plain models only")
