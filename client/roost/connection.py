"""Calls to whichever scheduler answers, with gRPC's failures turned into Roost's errors."""

import math
import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import grpc

from roost.errors import AccessDenied, InvalidRequest, NotFound, TimedOut, Unavailable
from roost_common import handshakes, tokens, transport
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_common.tls import PLAINTEXT, Tls, for_client
from roost_proto import access_pb2_grpc, control_pb2_grpc, scheduler_pb2, scheduler_pb2_grpc

T = TypeVar("T")
Code = grpc.StatusCode
File = str | os.PathLike[str]
OutageListener = Callable[[Unavailable], object]

CALL_SECONDS = 120
_RECONNECT_SECONDS = 0.25
# What a standby answers. While there is one, a call waits this long for some scheduler to lead.
_STANDS_BY = "it stands by"
_TAKEOVER_SECONDS = 5
_TAKEOVER_POLL_SECONDS = 0.05
# Despite its name, this is how long a connection may take to open. The default is 20 s.
_OPTIONS = (*transport.CHANNEL_OPTIONS, ("grpc.min_reconnect_backoff_ms", 5000))
_ERRORS: dict[grpc.StatusCode, type[RoostError]] = {
    Code.INVALID_ARGUMENT: InvalidRequest,
    Code.FAILED_PRECONDITION: InvalidRequest,
    Code.ALREADY_EXISTS: InvalidRequest,
    Code.OUT_OF_RANGE: InvalidRequest,
    Code.RESOURCE_EXHAUSTED: InvalidRequest,
    Code.NOT_FOUND: NotFound,
    Code.PERMISSION_DENIED: AccessDenied,
    Code.ABORTED: RoostError,
}


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self._end = time.monotonic() + self.seconds

    @property
    def left(self) -> float | None:
        """As gRPC takes it. A century or more, which would overflow its clock, is no deadline."""
        left = max(self._end - time.monotonic(), 0)
        return left if left < 3e9 else None


class Stubs:
    """One scheduler's services."""

    def __init__(self, address: HostPort, tls: Tls) -> None:
        self.tls_stamps = tls.stamps()
        self.channel = transport.channel(address, tls, _OPTIONS)
        self.access = access_pb2_grpc.AccessStub(self.channel)
        self.models = scheduler_pb2_grpc.SchedulerStub(self.channel)
        self.control = control_pb2_grpc.ControlStub(self.channel)


# Picks a method from the stubs, such as `lambda stubs: stubs.control.Apply`.
Method = Callable[[Stubs], Callable[..., T]]


def tls_settings(ca: File | None = None, cert: File | None = None, key: File | None = None) -> Tls:
    """A file that is not given comes from its ROOST_TLS_* variable. An empty `ca` means plain text."""
    if ca == "":
        return PLAINTEXT
    files = (given or os.environ.get(f"ROOST_TLS_{name}") for name, given in (("CA", ca), ("CERT", cert), ("KEY", key)))
    return for_client(*(Path(file) if file else None for file in files))


class Connection:
    def __init__(
        self,
        schedulers: str,
        token: str | None,
        state_dir: Path | None,
        tls: Tls = PLAINTEXT,
        on_outage: OutageListener | None = None,
    ) -> None:
        self.state_dir, self.tls, self._on_outage = state_dir, tls, on_outage
        self.addresses = [HostPort.parse(each) for each in schedulers.strip(", ").split(",")]
        self._preferred = self.addresses[0]
        self._stubs: dict[HostPort, Stubs] = {}
        self._metadata = transport.bearer(tokens.find_token(token, state_dir))
        self._token_origin = "that was given" if token else f"in {tokens.token_path(state_dir)}"

    def close(self) -> None:
        while self._stubs:
            self._stubs.popitem()[1].channel.close()

    def check(self) -> None:
        """Raises unless a scheduler answers."""
        self.call(lambda stubs: stubs.models.SchedulerStatus, scheduler_pb2.SchedulerStatusRequest())

    def call(self, method: Method[T], request: object) -> T:
        """For a request that is safe to send twice."""
        return self._on_leader(lambda stubs: method(stubs)(request, metadata=self._metadata, timeout=CALL_SECONDS))

    def call_once(self, method: Method[T], request: object) -> T:
        """Finds a scheduler that answers, and sends the request to it alone."""
        self.check()
        return self._on_any(
            lambda stubs: method(stubs)(request, metadata=self._metadata, timeout=CALL_SECONDS), [self._preferred]
        )

    def stream(
        self, method: Method[Iterator[T]], request: object, timeout: float | None = CALL_SECONDS
    ) -> Generator[T, None, None]:
        """The replies of the first scheduler that sends one."""

        def start(stubs: Stubs) -> tuple[Any, T | None]:
            call = method(stubs)(request, metadata=self._metadata, timeout=timeout)
            return call, next(call, None)

        call, first = self._on_leader(start, timeout)
        try:
            if first is not None:
                yield first
                yield from call
        except grpc.RpcError as error:
            raise self._explain(error, self._preferred) from None
        finally:
            call.cancel()

    def follow(
        self, method: Method[Iterator[T]], request: object, deadline: Deadline, *, endless: bool = True
    ) -> Iterator[T]:
        """`stream`, opened again whenever the scheduler goes away. Raises TimedOut at the deadline.

        With no deadline no error would ever tell of an outage, so the listener hears of each one.
        """
        is_told = False
        while True:
            try:
                for reply in self.stream(method, request, deadline.left):
                    is_told = False
                    yield reply
                if not endless:
                    return
            except Unavailable as error:
                if deadline.left is not None and deadline.left <= _RECONNECT_SECONDS:
                    raise TimedOut(str(error)) from error
                if deadline.left is None and self._on_outage and not is_told:
                    self._on_outage(error)
                    is_told = True
            time.sleep(_RECONNECT_SECONDS)

    def _on_leader(self, attempt: Callable[[Stubs], T], timeout: float | None = None) -> T:
        deadline = None
        while True:
            try:
                return self._on_any(attempt)
            except Unavailable as error:
                # Counted from now, since a frozen leader may have taken up seconds already.
                deadline = deadline or Deadline(min(_TAKEOVER_SECONDS, math.inf if timeout is None else timeout))
                if _STANDS_BY not in str(error) or not deadline.left:
                    raise
            time.sleep(_TAKEOVER_POLL_SECONDS)

    def _on_any(self, attempt: Callable[[Stubs], T], addresses: list[HostPort] | None = None) -> T:
        problems = []
        for address in addresses or sorted(self.addresses, key=lambda each: each != self._preferred):
            stubs = self._stubs_for(address)
            try:
                result = attempt(stubs)
            except grpc.RpcError as error:
                if not isinstance(problem := self._explain(error, address), Unavailable):
                    raise problem from None
                # A new channel connects at once, where this one would sit out its backoff.
                self._stubs.pop(address, None)
                problems.append(str(problem))
            else:
                self._preferred = address
                return result
        raise Unavailable("; ".join(problems))

    def _stubs_for(self, address: HostPort) -> Stubs:
        stubs = self._stubs.get(address)
        if stubs is None:
            stubs = self._stubs[address] = Stubs(address, self.tls)
        elif stubs.tls_stamps != self.tls.stamps():
            with suppress(RoostError):  # The new files may be half written.
                stubs = self._stubs[address] = Stubs(address, self.tls)
        return stubs

    def _explain(self, error: grpc.RpcError, address: HostPort) -> RoostError:
        code, details = error.code(), error.details() or ""
        if code in (Code.UNAVAILABLE, Code.CANCELLED):
            details = handshakes.why_unreached(details, address, self.tls) or details
            return Unavailable(f"cannot reach the scheduler at {address}: {details}")
        if code is Code.DEADLINE_EXCEEDED:
            return TimedOut(f"the scheduler at {address} did not answer in time")
        if code is Code.UNAUTHENTICATED:
            problem = "refused the token" if self._metadata else "needs a token, and there is none"
            advice = "set ROOST_TOKEN to what `roost token` prints on its machine"
            return AccessDenied(f"the scheduler at {address} {problem} {self._token_origin}: {advice}")
        if code is Code.RESOURCE_EXHAUSTED and details.startswith(transport.OVERLOADED):
            return Unavailable(details)
        if code in _ERRORS:
            return _ERRORS[code](details)
        return RoostError(f"the scheduler at {address} answered {code.name}: {details}")
