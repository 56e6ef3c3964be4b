"""A backend that fetches artifacts and loads them into a real inference server, of any kind."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from roost_agent.artifacts import estimates
from roost_agent.artifacts.cache import default_limit
from roost_agent.artifacts.fetcher import Fetcher
from roost_agent.artifacts.relay import Relay
from roost_agent.artifacts.store import Store
from roost_agent.artifacts.supply import Supply
from roost_agent.backends.homes import Homes
from roost_agent.backends.interface import Driver, Endpoint, NeedsRoomError, ServerGoneError
from roost_agent.backends.servers import Server
from roost_agent.journal import Journal
from roost_agent.reconciler import Content, CopyId, Death, Residence
from roost_agent.settings import Settings
from roost_agent.tasks import Progress, Turnstile, brief_turn
from roost_agent.wire import Assignment
from roost_common.errors import RoostError
from roost_proto import scheduler_pb2

_CALLS_AT_ONCE = 4
_UNLOAD_SECONDS = 10
_REPLY_SECONDS = 600
_TURN_SECONDS = 5  # A load that takes longer holds up no other, at the price of a measurement if one starts.


class ServingBackend:
    def __init__(self, settings: Settings, make_driver: Callable[[str], Driver], models: Path) -> None:
        """`make_driver` takes the suffix that sets one server's files apart from another's."""
        self._memory = settings.memory
        self._processes = max(1, settings.inference_workers)  # Each holds every copy.
        self.journal = Journal()
        self._homes = Homes(settings, make_driver, self.journal)
        self._main = self._homes.main
        self._store = Store(models, default_limit(models) if settings.cache_size is None else settings.cache_size)
        self._fetcher = Fetcher()
        self._supply = Supply(self._store, self._fetcher, Relay(settings), settings.secrets_dir)
        self._loading = Turnstile(_CALLS_AT_ONCE)
        self._unloading = asyncio.Semaphore(_CALLS_AT_ONCE)

    @property
    def capabilities(self) -> tuple[str, ...]:
        return self._main.driver.capabilities

    @property
    def endpoint(self) -> Endpoint:
        return self._main.endpoint

    async def run(self, on_death: Callable[[Death], None]) -> None:
        with contextlib.closing(self._fetcher):
            await self._homes.run(on_death)

    async def available(self) -> None:
        await self._main.available()

    async def unavailable(self) -> None:
        await self._main.unavailable()

    async def take_stock(self) -> list[tuple[Assignment, Residence | None]]:
        found, damaged = await self._store.take_stock()
        whole = [assignment for assignment in found if self._homes.has(assignment.gpus)]
        for copy in damaged + [assignment.copy for assignment in found if not self._homes.has(assignment.gpus)]:
            self._homes.admit(copy, ())
            with contextlib.suppress(RoostError):
                await self.unload(copy, cache=False)

        async def ask_server() -> list[tuple[Assignment, Residence | None]]:
            return [(assignment, await self._find(assignment.copy)) for assignment in whole]

        return await self._main.persistently(ask_server)

    async def load(self, assignment: Assignment, progress: Progress) -> Residence:
        copy = assignment.copy
        _refuse_what_cannot_be_honoured(assignment.model.modelSpec)
        is_here = self._store.holds(copy) or self._store.revive(assignment)
        if not (is_here and await self._store.is_intact(copy)):
            if is_here:
                await self._store.remove(copy)
            await self._supply.stage(assignment, progress)
            self._main.driver.prepare(assignment, self._store.staging_folder(copy))
            self._store.publish(assignment)
        if not assignment.sized:
            content = self._main.driver.content(assignment, self._store.folder(copy))
            share = self._memory // self._processes
            estimate = self._processes * await asyncio.to_thread(estimates.memory_for, content, share)
            if estimate > assignment.memory:
                self._store.await_room(copy)
                raise NeedsRoomError(estimate)
        server = self._homes.admit(copy, assignment.gpus)
        return await self._homes.unless_it_cannot_start(copy, self._load_into(server, copy, progress))

    async def unload(self, copy: CopyId, *, cache: bool) -> None:
        if server := self._homes.of(copy):
            await _let_replies_finish(server, copy)
            async with self._unloading:
                await _unload_from(server, copy)
            await self._homes.release(copy)
        if not (cache and await self._store.shelve(copy)):
            await self._store.remove(copy)
        self._store.drop_finding(copy.name)  # Its successor is loaded by now, if that was to be here.

    def cached(self) -> list[CopyId]:
        return self._store.cached()

    def uncache(self, copy: CopyId) -> None:
        self._store.cache.discard(str(copy))
        self._store.drop_finding(copy.name)

    async def inspect(self, name: str, spec: scheduler_pb2.ModelSpec, known: Content | None) -> Content | None:
        return await self._supply.inspect(name, spec, known)

    async def read_content(self, fingerprint: str, offset: int) -> tuple[bytes, bool] | None:
        return await self._supply.read(fingerprint, offset)

    async def _find(self, copy: CopyId) -> Residence | None:
        """Only an attached server outlasts its agent, and that has no GPUs."""
        if not await self._main.connection().is_loaded(copy):
            return None
        return await self._residence(self._homes.admit(copy, ()), copy)

    async def _load_into(self, server: Server, copy: CopyId, progress: Progress) -> Residence:
        folder = self._store.folder(copy)

        async def load() -> Residence:
            async with brief_turn(server.load_turn, _TURN_SECONDS if server.driver.needs_a_turn(folder) else 0):
                await server.connection().load(copy, folder)
            return await self._residence(server, copy)

        await server.available()
        async with self._loading.turn(progress):
            return await server.persistently(load)

    async def _residence(self, server: Server, copy: CopyId) -> Residence:
        memory = await server.connection().measured(self._store.folder(copy))
        ports = (0, 0) if server is self._main else (server.endpoint.http_port, server.endpoint.grpc_port)
        return Residence(memory, *ports, self._store.content(copy))


async def _let_replies_finish(server: Server, copy: CopyId) -> None:
    """No new request is routed here by now, but a streamed reply can outlast the gateways' patience."""
    with contextlib.suppress(ServerGoneError, TimeoutError):
        async with asyncio.timeout(_REPLY_SECONDS):
            await server.connection().finish_replies(copy)


async def _unload_from(server: Server, copy: CopyId) -> None:
    try:
        connection = server.connection()
        async with asyncio.timeout(_UNLOAD_SECONDS):
            await connection.unload(copy)
    except ServerGoneError:
        pass  # It took the copy with it.
    except TimeoutError:
        # Code that never yields holds up every model in the server, and only the server's end stops it.
        is_stuck = server.driver.activity().running == copy or connection.is_stuck_on(copy)
        if not (is_stuck and server.kill()):
            raise RoostError(f"the server did not answer an unload within {_UNLOAD_SECONDS} s") from None


def _refuse_what_cannot_be_honoured(spec: scheduler_pb2.ModelSpec) -> None:
    if kind := spec.WhichOneof("model_spec"):
        raise RoostError(f"{kind} cannot be honoured: this agent serves plain models only")
