"""A scheduler that shares its database: it stands by until it can lead, and again whenever it has to step down."""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import grpc
import structlog

from roost_common.errors import RoostError
from roost_common.tokens import find_token, token_path
from roost_scheduler.api.access import RequireToken, ensure_token
from roost_scheduler.engine import Engine
from roost_scheduler.store.database import Database, StoreError, UnusableStoreError
from roost_scheduler.store.lease import POLL_SECONDS, Candidate
from roost_scheduler.store.store import Store

# A leader whose event loop has hung for this long lets another lead.
HANG_SECONDS = 30
# The client knows a standby by these words: the call was not carried out, and a leader may be along soon.
STANDS_BY = "it stands by"

Continuation = Callable[[grpc.HandlerCallDetails], Awaitable[Any]]
log = structlog.get_logger()


class SharedToken(RequireToken):
    """Accepts the token whose digest is in the database. The token itself is never there."""

    def __init__(self, given: str | None, state_dir: Path) -> None:
        super().__init__(secrets.token_urlsafe())
        self._given, self._state_dir, self._digest = given, state_dir, b""
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise RoostError(f"cannot use {state_dir} as the state folder: {error.strerror}") from None
        if given:
            self._given = ensure_token(given, state_dir)

    def settle(self, store: Store) -> None:
        """The token that was given, else the database's, else the one in the state folder, else a new one."""
        if self._given or not store.token_digest:
            digest = _digest(self._given or ensure_token(None, self._state_dir))
            if store.token_digest not in (None, digest):
                log.warning("the token that was given replaces the one that the last leader accepted")
            store.set_token_digest(digest)
        elif (own := find_token(None, self._state_dir)) and _digest(own) != store.token_digest:
            log.warning("this token is not the database's, and is refused", path=str(token_path(self._state_dir)))
        self._digest, self._token = store.token_digest or b"", secrets.token_urlsafe().encode()

    async def intercept_service(self, continuation: Continuation, details: grpc.HandlerCallDetails) -> Any:
        offered = str(dict(details.invocation_metadata).get("authorization", "")).partition(" ")[2].strip()
        if hmac.compare_digest(_digest(offered), self._digest):
            self._token = offered.encode()
        return await super().intercept_service(continuation, details)


class Standby(grpc.aio.ServerInterceptor):
    """As the first interceptor, it turns every caller away while this scheduler does not lead."""

    def __init__(self, engine: Engine, database: Database, name: str, token: SharedToken | None) -> None:
        self._engine, self._database, self._token = engine, database, token
        self._candidate = Candidate(database, name, HANG_SECONDS)
        self._term = ExitStack()
        self._in_charge = False
        self._problem = self._said = ""

    async def intercept_service(self, continuation: Continuation, details: grpc.HandlerCallDetails) -> Any:
        if self._engine.leads or details.method.startswith("/grpc."):  # Health and reflection.
            return await continuation(details)
        return grpc.stream_stream_rpc_method_handler(self._refuse)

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
            self._token.settle(store)
        return store

    async def _refuse(self, _: object, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        await context.abort(grpc.StatusCode.UNAVAILABLE, STANDS_BY + self._problem)

    def _say(self, event: str, **details: str) -> None:
        """Once for each change, rather than ten times a second."""
        if (text := f"{event} {details}") != self._said:
            self._said = text
            (log.warning if "problem" in details else log.info)(event, **details)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
