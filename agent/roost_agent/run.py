"""An agent's life: start its backend, take stock, stay linked, and leave in good order."""

import asyncio
import contextlib
import copy
import signal
from collections.abc import Callable

import structlog
import uvloop

from roost_agent import backends
from roost_agent.backends.interface import Backend
from roost_agent.holdings import Holdings
from roost_agent.link import Correspondent, Link
from roost_agent.questions import Questions
from roost_agent.settings import Settings
from roost_agent.tasks import first_of
from roost_agent.workers import Workshop, WorkshopSettings
from roost_common import folders
from roost_proto import link_pb2

log = structlog.get_logger()

DRAIN_SECONDS = 30
_LAST_UNLOADS_SECONDS = 2
_SIGN_OFF_SECONDS = 2


def run(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT. Raises RoostError if the agent cannot go on."""
    needs_folder = settings.backend != "none" or settings.run_jobs
    claim = folders.claim(settings.work_dir, "work folder") if needs_folder else contextlib.nullcontext()
    with claim:
        uvloop.run(_Agent(settings, backends.open_backend(settings)).run())


class _Workshop(Workshop):
    """Sees only the requests for workers' logs."""

    def obey(self, orders: link_pb2.Orders) -> None:
        if requests := orders.log_requests:
            orders = copy.copy(orders)
            orders.ClearField("log_requests")
            orders.log_requests.extend(request for request in requests if request.worker)
        super().obey(orders)


def _workshop(settings: Settings, notify: Callable[[], None]) -> Workshop:
    offer = WorkshopSettings(
        millicpus=settings.millicpus,
        images=settings.images,
        host=settings.advertise or "127.0.0.1",
        lease_seconds=settings.worker_lease_seconds,
        gpu_devices=tuple(gpu.device for gpu in settings.gpus),
    )
    return _Workshop(settings.work_dir / "workers", offer, notify)


def _metered(holdings: Holdings, settings: Settings) -> Correspondent:
    if settings.metrics is None:
        return holdings
    from roost_agent.metrics import metered

    return metered(holdings, settings.metrics)


class _Agent:
    def __init__(self, settings: Settings, backend: Backend) -> None:
        self._settings = settings
        self._backend = backend
        news = asyncio.Event()
        self._holdings = Holdings(backend, news.set)
        self._workshop = _workshop(settings, news.set) if settings.run_jobs else None
        holdings = _metered(self._holdings, settings)
        # Workers first, so that a disagreement about a copy costs them none of their orders.
        parts: list[Correspondent] = [self._workshop, holdings] if self._workshop else [holdings]
        parts.append(Questions(backend, news.set))
        self._link = Link(settings, self._introduce, parts, news)

    async def run(self) -> None:
        async with self._workshop or contextlib.nullcontext():
            await first_of(self._backend.run(self._holdings.server_died), self._work())

    async def _work(self) -> None:
        try:
            await first_of(self._stay_linked(), self._leave_when_told())
        finally:
            await self._holdings.stop(_LAST_UNLOADS_SECONDS)

    async def _stay_linked(self) -> None:
        """The scheduler sees this replica only while it can serve, so that its models go where they can."""
        await self._backend.available()
        await self._holdings.recover()
        while True:
            await first_of(self._link.run(), self._backend.unavailable())
            log.warning("leaving the scheduler until the inference server is back")
            await self._backend.available()

    async def _leave_when_told(self) -> None:
        signals = asyncio.Semaphore(0)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signals.release)

        async def told_again() -> None:
            await signals.acquire()
            log.warning("stopping without waiting")

        await signals.acquire()
        log.info("leaving once the models here have moved; signal again to leave now")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await first_of(self._wind_down(), told_again())

    async def _wind_down(self) -> None:
        await asyncio.gather(self._link.drain(), *([self._workshop.stop_all()] if self._workshop else []))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SIGN_OFF_SECONDS):
                await self._link.sign_off()

    def _introduce(self) -> link_pb2.Hello:
        settings, endpoint = self._settings, self._backend.endpoint
        return link_pb2.Hello(
            server=settings.server,
            replica=settings.replica,
            shared=settings.shared,
            memory_bytes=settings.memory,
            gpus=[gpu.memory for gpu in settings.gpus],
            capabilities=settings.capabilities or self._backend.capabilities,
            labels=settings.labels,
            host=(settings.advertise or endpoint.host) if endpoint else "",
            http_port=endpoint.http_port if endpoint else 0,
            grpc_port=endpoint.grpc_port if endpoint else 0,
        )
