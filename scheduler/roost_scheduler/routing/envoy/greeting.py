"""Calls the scheduler as Envoy will, to say what Envoy would not: why it cannot get through."""

import time
from collections.abc import Callable
from typing import NamedTuple

import grpc
import structlog

from roost_common import handshakes, transport
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_proto.xds import gateway_pb2, gateway_pb2_grpc
from roost_scheduler.routing.envoy.settings import Settings

log = structlog.get_logger()

_PATIENCE_SECONDS = 3
_REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


class _Failure(NamedTuple):
    code: grpc.StatusCode
    cause: str


class Greeter:
    def __init__(self, settings: Settings) -> None:
        self._schedulers, self._tls = settings.schedulers, settings.to_scheduler
        self._said: dict[HostPort, str] = {}

    def accepted_token(self, find_token: Callable[[], str | None]) -> str | None:
        """Waits for a scheduler. One that is starting for the first time may have yet to write its token."""
        while True:
            for scheduler in self._schedulers:
                token = find_token()
                if not (failure := self._greet(scheduler, token)):
                    self.forget()
                    return token
                if failure.code in _REFUSALS and token == find_token():
                    raise RoostError(f"the scheduler at {scheduler} {_refusal(failure, token)}")
                if failure.code is grpc.StatusCode.UNIMPLEMENTED:
                    raise RoostError(f"what listens at {scheduler} is not a Roost scheduler")
                self._say(scheduler, failure)
            time.sleep(0.1)

    def explain_absence(self, token: str | None) -> None:
        for scheduler in self._schedulers:
            if failure := self._greet(scheduler, token):
                self._say(scheduler, failure)

    def forget(self) -> None:
        """Each cause is logged once, until this is called."""
        self._said.clear()

    def _say(self, scheduler: HostPort, failure: _Failure) -> None:
        if self._said.get(scheduler) != failure.cause:
            self._said[scheduler] = failure.cause
            log.warning("waiting for a scheduler", scheduler=str(scheduler), cause=failure.cause)

    def _greet(self, scheduler: HostPort, token: str | None) -> _Failure | None:
        try:
            with transport.channel(scheduler, self._tls) as channel:
                stub = gateway_pb2_grpc.GatewaysStub(channel)
                stub.Greet(gateway_pb2.Greeting(), _PATIENCE_SECONDS, transport.bearer(token))
        except RoostError as error:  # The TLS files may be halfway through a renewal.
            return _Failure(grpc.StatusCode.UNAVAILABLE, str(error))
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                return _Failure(error.code(), "it does not answer")
            details = error.details() or ""
            return _Failure(error.code(), handshakes.why_unreached(details, scheduler, self._tls) or details)
        return None


def _refusal(failure: _Failure, token: str | None) -> str:
    if failure.code is grpc.StatusCode.PERMISSION_DENIED:
        return f"refused this gateway: {failure.cause}"
    return f"{'refused the token' if token else 'needs a token'}: set ROOST_TOKEN to what `roost token` prints"
