"""The guard in front of every call: it learns who is calling, and whether that role may."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import grpc
from grpc import StatusCode

from roost_common.roles import Grant, Role
from roost_scheduler.api import certificates, permissions
from roost_scheduler.api.tokens import FirstToken, digest_of
from roost_scheduler.core.tokens import FIRST_TOKEN
from roost_scheduler.engine import Engine, callers
from roost_scheduler.engine.callers import Caller
from roost_scheduler.engine.errors import Unavailable

Context = grpc.aio.ServicerContext[Any, Any]
Continuation = Callable[[grpc.HandlerCallDetails], Awaitable[Any]]
Behaviour = Callable[[Any, Context], Awaitable[Any]]

_FIRST_ADMIN = Caller(FIRST_TOKEN, Grant(Role.ADMIN))
_NO_TOKEN = "a token is required: send `authorization: Bearer TOKEN`; `roost token` prints it"
_WRONG_TOKEN = "the token is not this scheduler's"
_REVOKED = "the token has been revoked"
_SHAPES = {
    (False, False): "unary_unary",
    (False, True): "unary_stream",
    (True, False): "stream_unary",
    (True, True): "stream_stream",
}


class _RefusedError(Exception):
    """Its arguments are a status code and a message."""


class Guard(grpc.aio.ServerInterceptor):
    """A caller that sends a token is judged by it, and one that sends none by its certificate."""

    def __init__(self, engine: Engine, first: FirstToken, certified: Mapping[str, Grant] | None) -> None:
        """`certified` gives roles to the names in certificates. It is None if callers show no certificate."""
        self._engine, self._first, self._certified = engine, first, certified
        self._streams: dict[asyncio.Timeout, bytes] = {}  # What ends each open stream, and its token's digest.

    def may_read(self, authorization: str) -> bool:
        """Whether the value of an Authorization header lets its sender see the cluster."""
        try:
            return self._bearer(authorization).grant.role in permissions.READERS
        except _RefusedError:
            return False

    def end_revoked_streams(self) -> None:
        if self._engine.leads:
            known = self._engine.state.tokens_by_digest
            for ending, digest in self._streams.items():
                if digest not in known and not ending.expired():
                    ending.reschedule(0)

    async def intercept_service(self, continuation: Continuation, details: grpc.HandlerCallDetails) -> Any:
        method, handler = details.method, await continuation(details)
        if method.startswith(permissions.OPEN_SERVICES):
            return handler
        header = dict(details.invocation_metadata).get("authorization")
        try:
            # A token is judged before the request is read. gRPC shows a certificate only afterwards.
            caller = None if header is None and self._certified is not None else self._bearer(str(header or ""))
            if caller and handler:
                _permit(caller, method)
        except _RefusedError as refusal:
            return refusing(*refusal.args)
        if handler is None:
            return None  # gRPC answers UNIMPLEMENTED.
        shape = _SHAPES[handler.request_streaming, handler.response_streaming]
        serve = partial(self._serve, getattr(handler, shape), method, caller, shape != "unary_unary")
        return handler._replace(**{shape: serve})

    async def _serve(
        self, behaviour: Behaviour, method: str, caller: Caller | None, streams: bool, request: Any, context: Context
    ) -> Any:
        try:
            if caller is None:
                caller = self._certificate_holder(context)
                _permit(caller, method)
            callers.current.set(caller)
            if caller.digest:
                self._holder(caller.digest)  # It may have been revoked while the request was on its way.
                if streams:
                    return await self._until_revoked(caller.digest, behaviour(request, context))
            return await behaviour(request, context)
        except _RefusedError as refusal:
            await context.abort(*refusal.args)

    async def _until_revoked(self, digest: bytes, work: Awaitable[Any]) -> Any:
        ending = asyncio.timeout(None)
        self._streams[ending] = digest
        try:
            async with ending:
                return await work
        except TimeoutError:
            if ending.expired():
                raise _RefusedError(StatusCode.UNAUTHENTICATED, _REVOKED) from None
            raise
        finally:
            del self._streams[ending]

    def _bearer(self, header: str) -> Caller:
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            raise _RefusedError(StatusCode.UNAUTHENTICATED, _WRONG_TOKEN if header else _NO_TOKEN)
        # Digests are compared, so the time that this takes says nothing about a token.
        digest = digest_of(token.strip())
        return _FIRST_ADMIN if digest == self._first.digest else self._holder(digest)

    def _holder(self, digest: bytes) -> Caller:
        try:
            token = self._engine.state.tokens_by_digest.get(digest)
        except Unavailable as error:
            raise _RefusedError(StatusCode.UNAVAILABLE, str(error)) from None
        if token is None:
            raise _RefusedError(StatusCode.UNAUTHENTICATED, _WRONG_TOKEN)
        return Caller(token.name, Grant(token.role, token.server), digest)

    def _certificate_holder(self, context: Context) -> Caller:
        if caller := certificates.holder(context.auth_context(), self._certified or {}):
            return caller
        raise _RefusedError(StatusCode.UNAUTHENTICATED, f"the certificate has no role, so {_NO_TOKEN}")


def refusing(code: StatusCode, message: str) -> Any:
    """A handler for a call of any shape, which reads nothing."""

    async def refuse(_: object, context: Context) -> None:
        await context.abort(code, message)

    return grpc.stream_stream_rpc_method_handler(refuse)


def _permit(caller: Caller, method: str) -> None:
    if caller.grant.role not in (roles := permissions.ROLES.get(method, frozenset())):
        allowed = " or ".join(sorted(roles)) or "a role that nobody has"
        message = f"{caller.name} has the role {caller.grant.role}, and {method.rpartition('/')[2]} needs {allowed}"
        raise _RefusedError(StatusCode.PERMISSION_DENIED, message)
