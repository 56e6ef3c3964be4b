"""Whoever may list models over gRPC may read the page, so the scheduler's own guard is asked just that."""

from typing import Any, NamedTuple

import grpc


class _Listing(NamedTuple):
    invocation_metadata: tuple[tuple[str, str], ...]
    method: str = "/roost.v1.Control/GetModels"


async def may_read(guard: grpc.aio.ServerInterceptor, authorization: str) -> bool:
    async def let_through(_: grpc.HandlerCallDetails) -> Any:
        return None

    call: Any = _Listing((("authorization", authorization),))
    return authorization.isascii() and await guard.intercept_service(let_through, call) is None
