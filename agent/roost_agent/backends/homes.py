"""Which server process each copy lives in. CUDA shows a process one set of devices, so each set has its own."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from roost_agent.backends import front
from roost_agent.backends.interface import Driver, Endpoint
from roost_agent.backends.servers import AttachedServer, Server, SupervisedServer
from roost_agent.journal import Journal
from roost_agent.reconciler import CopyId, Death
from roost_agent.settings import Settings
from roost_agent.tasks import first_of
from roost_common import words
from roost_common.errors import RoostError

Result = TypeVar("Result")
Gpus = tuple[int, ...]


@dataclass(slots=True)
class _GpuServer:
    server: Server
    life: asyncio.Task[None]
    copies: set[CopyId] = field(default_factory=set)


class Homes:
    """The replica's own server sees no GPU, and always runs. Any other runs only while it has a copy."""

    def __init__(self, settings: Settings, make_driver: Callable[[str], Driver], journal: Journal) -> None:
        self._journal = journal
        self._settings = settings
        self._make_driver = make_driver
        self._on_gpus: dict[Gpus, _GpuServer] = {}
        self._gpus_of: dict[CopyId, Gpus] = {}
        self._on_death: Callable[[Death], None]
        self.main = self._make_server(())

    async def run(self, on_death: Callable[[Death], None]) -> None:
        self._on_death = on_death
        try:
            await self.main.run(on_death)
        finally:
            await asyncio.gather(*(self._stop(gpus) for gpus in list(self._on_gpus)))

    def has(self, gpus: Gpus) -> bool:
        return all(index < len(self._settings.gpus) for index in gpus)

    def of(self, copy: CopyId) -> Server | None:
        if (gpus := self._gpus_of.get(copy)) is None:
            return None
        return self._on_gpus[gpus].server if gpus else self.main

    def admit(self, copy: CopyId, gpus: Gpus) -> Server:
        if not self.has(gpus):
            raise RoostError(f"it was given GPU {max(gpus)}, of {words.count(len(self._settings.gpus), 'GPU')}")
        self._gpus_of[copy] = gpus
        if not gpus:
            return self.main
        if gpus not in self._on_gpus:
            server = self._make_server(gpus)
            self._on_gpus[gpus] = _GpuServer(server, asyncio.create_task(self._live(server, gpus)))
        self._on_gpus[gpus].copies.add(copy)
        return self._on_gpus[gpus].server

    async def unless_it_cannot_start(self, copy: CopyId, work: Awaitable[Result]) -> Result:
        """Awaits `work`, but raises the RoostError of the copy's server if that fails to start."""
        if not (gpus := self._gpus_of[copy]):
            return await work

        async def failure() -> Result:
            await asyncio.shield(self._on_gpus[gpus].life)
            raise AssertionError("a server runs until it is stopped")

        return await first_of(work, failure())

    async def release(self, copy: CopyId) -> None:
        """When the last copy on some GPUs has gone, so has all that their server held on them."""
        if gpus := self._gpus_of.pop(copy, None):
            copies = self._on_gpus[gpus].copies
            copies.discard(copy)
            if not copies:
                await self._stop(gpus)

    async def _live(self, server: Server, gpus: Gpus) -> None:
        await server.run(lambda death: self._on_death(death._replace(gpus=gpus)))

    async def _stop(self, gpus: Gpus) -> None:
        stopping = self._on_gpus.pop(gpus)
        for copy in stopping.copies:
            del self._gpus_of[copy]
        stopping.life.cancel()
        await asyncio.gather(stopping.life, return_exceptions=True)

    def _make_server(self, gpus: Gpus) -> Server:
        settings = self._settings
        suffix = f".gpu{'-'.join(map(str, gpus))}" if gpus else ""
        driver = self._make_driver(suffix)
        folder = settings.work_dir / f"front{suffix}"
        entrance = front.entrance(settings.advertise, settings.attach, settings.tls, folder)
        if address := settings.attach:
            grpc_port = settings.attach_grpc_port or address.port + 1
            return AttachedServer(driver, Endpoint(address.host, address.port, grpc_port), entrance, self._journal)
        devices = [settings.gpus[index].device for index in gpus]
        return SupervisedServer(
            driver, settings.advertise or "127.0.0.1", entrance, settings.work_dir, devices, suffix, self._journal
        )
