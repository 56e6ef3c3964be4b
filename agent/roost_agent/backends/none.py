"""A backend that loads nothing, for benchmarks and for machines that serve no models."""

import asyncio
from collections.abc import Callable

from roost_agent.backends.interface import Backend
from roost_agent.journal import Journal
from roost_agent.reconciler import Content, CopyId, Death, Residence
from roost_agent.settings import Settings
from roost_agent.tasks import Progress
from roost_agent.wire import Assignment
from roost_common.errors import RoostError
from roost_proto.scheduler_pb2 import ModelSpec


def open_backend(settings: Settings) -> Backend:
    if settings.attach:
        raise RoostError("--backend none has no server to --attach to")
    return _NoBackend()


class _NoBackend:
    capabilities = ()
    endpoint = None

    def __init__(self) -> None:
        self.journal = Journal()

    async def run(self, on_death: Callable[[Death], None]) -> None:
        await asyncio.Future()

    async def available(self) -> None:
        pass

    async def unavailable(self) -> None:
        await asyncio.Future()

    async def take_stock(self) -> list[tuple[Assignment, Residence | None]]:
        return []

    async def load(self, assignment: Assignment, progress: Progress) -> Residence:
        return Residence()

    async def unload(self, copy: CopyId, *, cache: bool) -> None:
        pass

    def cached(self) -> list[CopyId]:
        return []

    def uncache(self, copy: CopyId) -> None:
        pass

    async def inspect(self, name: str, spec: ModelSpec, known: Content | None) -> Content | None:
        return known

    async def read_content(self, fingerprint: str, offset: int) -> tuple[bytes, bool] | None:
        return None
