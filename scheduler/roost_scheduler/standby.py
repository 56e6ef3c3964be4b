"""A scheduler that shares its database: it stands by until it can lead, and again whenever it has to step down."""

import asyncio
from contextlib import ExitStack, closing
from typing import Any

import grpc
import structlog

from roost_scheduler.api.access import Continuation, refusing
from roost_scheduler.api.permissions import OPEN_SERVICES
from roost_scheduler.api.tokens import FirstToken
from roost_scheduler.engine import Engine
from roost_scheduler.store.database import Database, StoreError, UnusableStoreError
from roost_scheduler.store.lease import POLL_SECONDS, Candidate
from roost_scheduler.store.store import Store

# A leader whose event loop has hung for this long lets another lead.
HANG_SECONDS = 30
# The client knows a standby by these words: the call was not carried out, and a leader may be along soon.
STANDS_BY = "it stands by"

log = structlog.get_logger()


class Standby(grpc.aio.ServerInterceptor):
    """As the first interceptor, it turns every caller away while this scheduler does not lead."""

    def __init__(self, engine: Engine, database: Database, name: str, token: FirstToken | None) -> None:
        self._engine, self._database, self._token = engine, database, token
        self._candidate = Candidate(database, name, HANG_SECONDS)
        self._term = ExitStack()
        self._in_charge = False
        self._problem = self._said = ""

    async def intercept_service(self, continuation: Continuation, details: grpc.HandlerCallDetails) -> Any:
        if self._engine.leads or details.method.startswith(OPEN_SERVICES):
            return await continuation(details)
        return refusing(grpc.StatusCode.UNAVAILABLE, STANDS_BY + self._problem)

    async def try_to_lead(self) -> None:
        try:
            if store := await asyncio.to_thread(self._take_charge):
                self._engine.lead(store)
                log.info("leading", epoch=store.epoch, models=len(self._engine.state.models))
                self._in_charge, self._said = True, ""
            else:
                self._say("standing by", leader=self._candidate.leader)
            self._problem = ""
        except UnusableStoreError:
            raise
        except StoreError as error:
            self._term.close()
            self._problem = ", and cannot use its database"
            self._say("standing by", problem=str(error))

    async def wait_to_lead(self, stopping: asyncio.Future[None]) -> bool:
        """False if it is told to stop first."""
        while not self._in_charge:
            await asyncio.wait([stopping], timeout=POLL_SECONDS)
            if stopping.done():
                return False
            await self.try_to_lead()
        return True

    def step_down(self, error: StoreError) -> None:
        log.warning("stepping down", reason=str(error))
        self._in_charge = False
        self._term.close()

    def close(self) -> None:
        self._term.close()
        self._candidate.close()

    def _take_charge(self) -> Store | None:
        if (lease := self._candidate.try_to_lead()) is None:
            return None
        self._term.enter_context(closing(lease))
        store = self._term.enter_context(closing(Store(self._database, lease)))
        if self._token:
            self._token.settle_shared(store)
        return store

    def _say(self, event: str, **details: str) -> None:
        """Once for each change, rather than ten times a second."""
        if (text := f"{event} {details}") != self._said:
            self._said = text
            (log.warning if "problem" in details else log.info)(event, **details)
