"""Carries out what the reconciler decides, on a backend, and tells it how that went."""

import asyncio
from collections.abc import Callable

import structlog

from roost_agent import wire
from roost_agent.artifacts.supply import ContentGoneError
from roost_agent.backends.interface import Backend, LoadError, NeedsRoomError
from roost_agent.reconciler import CopyId, Death, Diagnosis, Load, Reconciler, Residence, Unload
from roost_agent.tasks import throttled
from roost_common.errors import RoostError
from roost_proto import link_pb2, scheduler_pb2

log = structlog.get_logger()

_REPORTS_PER_MESSAGE = 500  # Even with the longest errors, this stays within the message limit.
# Each message costs the scheduler a commit. In a burst of loads, reports wait a little and share one.
_GATHER_SECONDS_PER_LOAD = 0.0002
_MOST_GATHER_SECONDS = 0.05


class Holdings:
    def __init__(self, backend: Backend, notify: Callable[[], None]) -> None:
        self._backend = backend
        self._reconciler = Reconciler[scheduler_pb2.Model]()
        self._loads: dict[CopyId, asyncio.Task[None]] = {}
        self._unloads: dict[CopyId, asyncio.Task[None]] = {}
        self._notify = notify
        self._gathering: asyncio.TimerHandle | None = None

    async def recover(self) -> None:
        for assignment, residence in await self._backend.take_stock():
            self._reconciler.recover(assignment, loaded=residence is not None, residence=residence or Residence())
        self._act()

    def fill_hello(self, hello: link_pb2.Hello) -> None:
        for assignment, state in self._reconciler.hello():
            hello.holdings.append(wire.holding_message(assignment, state, self._reconciler.residence(assignment.copy)))
        for copy in self._backend.cached():
            hello.cached.add(name=copy.name, version=copy.version)

    def set_connected(self, connected: bool) -> None:
        """Copies serve on whether or not the scheduler is there."""

    def obey(self, orders: link_pb2.Orders) -> None:
        try:
            for removal in orders.removals:
                copy = CopyId(removal.name, removal.version)
                self._reconciler.remove(copy, removal.ticket, cache=removal.cache)
                if not removal.cache:
                    self._backend.uncache(copy)
            for assignment in orders.assignments:
                self._reconciler.assign(wire.read_assignment(assignment))
        finally:
            self._act()

    def server_died(self, death: Death) -> None:
        self._reconciler.server_died(death, cache=True)
        self._act()

    def take_messages(self) -> list[link_pb2.AgentMessage]:
        reports = [wire.report_message(report) for report in self._reconciler.take_reports()]
        return [
            link_pb2.AgentMessage(reports=link_pb2.Reports(reports=reports[start : start + _REPORTS_PER_MESSAGE]))
            for start in range(0, len(reports), _REPORTS_PER_MESSAGE)
        ]

    async def stop(self, patience: float) -> None:
        """Abandons the loads, and gives the unloads a moment to finish, so that their artifacts do not stay."""
        tasks = [*self._loads.values(), *self._unloads.values()]
        for load in self._loads.values():
            load.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=patience)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _act(self) -> None:
        for work in self._reconciler.take_work():
            if isinstance(work, Load):
                self._loads[work.assignment.copy] = asyncio.create_task(self._load(work.assignment))
            else:
                if load := self._loads.pop(work.copy, None):
                    load.cancel()
                self._unloads[work.copy] = asyncio.create_task(self._unload(work, load))
        self._notify_soon()

    def _notify_soon(self) -> None:
        delay = min(len(self._loads) * _GATHER_SECONDS_PER_LOAD, _MOST_GATHER_SECONDS)
        if self._gathering is None or not delay:
            self._gathering = asyncio.get_running_loop().call_later(delay, self._end_gathering)

    def _end_gathering(self) -> None:
        self._gathering = None
        self._notify()

    async def _load(self, assignment: wire.Assignment) -> None:
        copy = assignment.copy

        def progress() -> None:
            self._reconciler.progressed(copy)
            self._notify()

        self._backend.journal.note(copy, "loading")
        try:
            residence = await self._backend.load(assignment, throttled(progress))
        except NeedsRoomError as refusal:
            log.debug("needs room", copy=str(copy), estimate=refusal.estimate)
            self._reconciler.needs_room(copy, refusal.estimate)
        except ContentGoneError as error:
            self._reconciler.content_gone(copy, self._note_failure("a load failed", copy, error))
        except Exception as error:
            self._reconciler.load_failed(copy, self._note_failure("a load failed", copy, error), _diagnosis(error))
        else:
            self._backend.journal.note(copy, "loaded")
            log.debug("loaded", copy=str(copy), memory=residence.memory)
            self._reconciler.loaded(copy, residence)
        self._loads.pop(copy, None)
        self._act()

    async def _unload(self, work: Unload, cancelled_load: asyncio.Task[None] | None) -> None:
        copy = work.copy
        if cancelled_load:
            await asyncio.wait([cancelled_load])
        try:
            await self._backend.unload(copy, cache=work.cache)
            if not self._reconciler.is_to_be_cached(copy):
                self._backend.uncache(copy)
        except Exception as error:
            self._reconciler.unload_failed(copy, self._note_failure("an unload failed", copy, error))
        else:
            self._backend.journal.note(copy, "cleared away")
            log.debug("unloaded", copy=str(copy))
            self._reconciler.unloaded(copy)
        del self._unloads[copy]
        self._act()

    def _note_failure(self, event: str, copy: CopyId, error: Exception) -> str:
        reason = reason_for(error)
        log.warning(event, copy=str(copy), error=reason)
        self._backend.journal.note(copy, f"{event}: {reason}\n{_diagnosis(error).details}")
        return reason


def reason_for(error: Exception) -> str:
    """Whatever goes wrong with one piece of work is its outcome: the scheduler is waiting to hear one."""
    if isinstance(error, RoostError | OSError):
        return str(error)
    log.exception("a fault in the agent")
    return f"a fault in the agent: {error!r}"


def _diagnosis(error: Exception) -> Diagnosis:
    return error.diagnosis if isinstance(error, LoadError) else Diagnosis()
