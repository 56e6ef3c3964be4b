"""Who may call: anyone for health and reflection, and only holders of the token for all else."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import grpc

from roost_common.errors import RoostError
from roost_common.tokens import find_token, token_path

_OPEN_SERVICES = ("/grpc.health.v1.Health/", "/grpc.reflection.")


def ensure_token(given: str | None, state_dir: Path) -> str:
    """The token given, else the stored one, else a new one. It is kept where the CLI looks, for its owner alone."""
    token = find_token(given, state_dir) or secrets.token_urlsafe(32).replace("-", "x")  # Never looks like a flag.
    if token != find_token(None, state_dir):
        path = token_path(state_dir)
        draft = path.with_suffix(".new")
        try:
            draft.unlink(missing_ok=True)
            draft.touch(mode=0o600)
            draft.write_text(f"{token}\n")
            draft.replace(path)
        except OSError as error:
            raise RoostError(f"cannot write the token to {path}: {error.strerror}") from None
    return token


class RequireToken(grpc.aio.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        header = dict(details.invocation_metadata).get("authorization", "")
        scheme, _, token = str(header).partition(" ")
        is_valid = scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self._token)
        if is_valid or details.method.startswith(_OPEN_SERVICES):
            return await continuation(details)
        return _WRONG_TOKEN if header else _NO_TOKEN


def _refusing(message: str) -> Any:
    async def refuse(_: object, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, message)

    return grpc.stream_stream_rpc_method_handler(refuse)


_NO_TOKEN = _refusing("a token is required: send `authorization: Bearer TOKEN`; `roost token` prints it")
_WRONG_TOKEN = _refusing("the token is not this scheduler's")
