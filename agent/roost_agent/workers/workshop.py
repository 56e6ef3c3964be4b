"""Carries out the scheduler's orders about workers, and reports what becomes of them."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Self

import structlog

from roost_agent.workers import remains
from roost_agent.workers.guard.folder import EVICT, KILL, STOP, WorkerFolder, lost, unstartable
from roost_agent.workers.launcher import Launcher
from roost_agent.workers.lease import Lease
from roost_agent.workers.logs import LogReader
from roost_agent.workers.settings import WorkshopSettings
from roost_agent.workers.worker import Worker
from roost_common.errors import RoostError
from roost_proto import link_pb2

log = structlog.get_logger()

_TICK_SECONDS = 0.25
_REPORTS_PER_MESSAGE = 10_000


class Workshop:
    """Entering it recovers the workers that an earlier agent left. Leaving it stops them all."""

    def __init__(self, folder: Path, settings: WorkshopSettings, notify: Callable[[], None]) -> None:
        """`notify` is called when `take_messages` has something."""
        self._folder, self._settings, self._notify = folder.resolve(), settings, notify
        self._workers: dict[int, Worker] = {}
        self._running: dict[Worker, asyncio.Task[None]] = {}
        self._unwanted: set[Worker] = set()  # To be purged when they have ended.
        self._removals: set[asyncio.Future[None]] = set()
        self._reports: dict[int, link_pb2.WorkerReport] = {}
        self._log_data: list[link_pb2.LogData] = []
        self._logs = LogReader(self._workers.get, self._send_log)
        self._closing = False

    async def __aenter__(self) -> Self:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._machine = _machine_name(self._folder / "machine")
            self._lease = Lease(self._folder, self._settings.lease_seconds)
            self._launcher = Launcher(self._folder)
            self._recover()
        except OSError as error:
            raise RoostError(f"cannot keep workers in {self._folder}: {error.strerror}") from None
        self._ticking = asyncio.create_task(self._tick())
        await asyncio.sleep(0)  # Those that ended while no agent was here are seen to have.
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._closing:  # Whoever called `stop_all` would not wait for it.
            for worker in self._running:
                worker.tell(KILL)
        try:
            await self.stop_all()
            await asyncio.gather(*self._removals)
        finally:
            self._ticking.cancel()
            self._logs.cancel_all()
            self._launcher.close()
            self._lease.close()

    def fill_hello(self, hello: link_pb2.Hello) -> None:
        """Adds the workshop and its workers, which stand in for all that has not been taken yet."""
        settings = self._settings
        hello.workshop.CopyFrom(
            link_pb2.Workshop(
                millicpus=settings.millicpus,
                images=settings.images,
                host=settings.host,
                machine=self._machine,
                lease_seconds=settings.lease_seconds,
            )
        )
        for worker in self._workers.values():
            hello.workers.add(start=worker.start, report=worker.report())
        self._logs.cancel_all()
        self.take_messages()
        self._lease.note_hello()

    def obey(self, orders: link_pb2.Orders) -> None:
        """Starts, stops and purges workers, and reads their logs."""
        for start in orders.starts:
            if start.worker not in self._workers:
                self._start(start)
        for number in orders.stops:
            self._stop(number)
        for number in orders.purges:
            self._purge(number)
        for request in orders.log_requests:
            self._logs.answer(request)
        for number in orders.log_cancellations:
            self._logs.cancel(number)

    def take_messages(self) -> list[link_pb2.AgentMessage]:
        reports, log_data = list(self._reports.values()), self._log_data
        self._reports, self._log_data = {}, []
        batches = (reports[at : at + _REPORTS_PER_MESSAGE] for at in range(0, len(reports), _REPORTS_PER_MESSAGE))
        return [
            *(link_pb2.AgentMessage(reports=link_pb2.Reports(workers=batch)) for batch in batches),
            *(link_pb2.AgentMessage(log=data) for data in log_data),
        ]

    def set_connected(self, connected: bool) -> None:
        """The workers' lease is renewed for as long as the agent is connected."""
        self._lease.set_connected(connected)
        self._lease.publish()
        if not connected:
            self._logs.cancel_all()

    async def stop_all(self) -> None:
        """Returns when no worker is left. Those that it stops are reported as lost, as are any that are sent later."""
        self._closing = True
        for worker in self._running:
            worker.tell(EVICT)
        if self._running:
            await asyncio.wait(self._running.values())

    def _recover(self) -> None:
        for path in self._folder.iterdir():
            if path.name.isdecimal():
                folder = WorkerFolder(self._folder, int(path.name))
                if worker := Worker.recover(folder):
                    self._keep(worker)
                else:
                    remains.kill_strays(folder)
                    self._remove(folder)

    def _start(self, start: link_pb2.WorkerStart) -> None:
        worker = Worker(WorkerFolder(self._folder, start.worker), start)
        self._lease.publish()
        if self._closing:
            worker.ending = lost("its agent was stopping")
        else:
            try:
                worker.launch(self._launcher, self._settings.gpu_devices)
            except OSError as error:
                worker.ending = lost(f"its agent could not set it up: {error.strerror or error}")
                log.warning("cannot set up a worker", job=start.job, rank=start.rank, error=str(error))
            except ValueError as error:
                worker.ending = unstartable(str(error))
        self._keep(worker)

    def _keep(self, worker: Worker) -> None:
        self._workers[worker.start.worker] = worker
        self._running[worker] = asyncio.create_task(self._see_out(worker))

    async def _see_out(self, worker: Worker) -> None:
        await worker.watch(on_start=lambda: self._report(worker.report()))
        del self._running[worker]
        log.debug("worker ended", job=worker.start.job, rank=worker.start.rank, ending=worker.ending)
        self._report(worker.report())
        if worker in self._unwanted:
            self._forget(worker)

    def _stop(self, number: int) -> None:
        if worker := self._workers.get(number):
            worker.tell(STOP)
        else:
            self._report(link_pb2.WorkerReport(worker=number, **lost("its agent does not know of it")._asdict()))

    def _purge(self, number: int) -> None:
        self._stop(number)
        if worker := self._workers.get(number):
            self._unwanted.add(worker)
            if worker not in self._running:
                self._forget(worker)

    def _forget(self, worker: Worker) -> None:
        self._unwanted.remove(worker)
        del self._workers[worker.start.worker]
        self._remove(worker.folder)

    def _remove(self, folder: WorkerFolder) -> None:
        removal = asyncio.get_running_loop().run_in_executor(None, remains.remove, folder)
        self._removals.add(removal)
        removal.add_done_callback(self._removals.discard)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._lease.tick()
            if self._running:
                self._lease.publish()
            for worker in self._running:
                if (level := worker.fresh_queue()) is not None:
                    self._report(worker.report(level))

    def _report(self, report: link_pb2.WorkerReport) -> None:
        self._reports[report.worker] = report
        self._notify()

    def _send_log(self, data: link_pb2.LogData) -> None:
        self._log_data.append(data)
        self._notify()


def _machine_name(path: Path) -> str:
    with contextlib.suppress(FileNotFoundError):
        if name := path.read_text(errors="replace"):
            return name
    path.write_text(name := uuid.uuid4().hex)
    return name
