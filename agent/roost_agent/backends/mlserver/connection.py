"""Calls to MLServer, over gRPC because only that carries the text of a load's error."""

import asyncio
import contextlib
import json
import re
from pathlib import Path

import grpc
from google.protobuf import any_pb2, wrappers_pb2

from roost_agent.backends.interface import Connection, Endpoint, LoadError, ServerGoneError
from roost_agent.backends.mlserver import model_settings
from roost_agent.reconciler import CopyId, Diagnosis
from roost_common import limits
from roost_common.addresses import HostPort
from roost_common.errors import RoostError

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
)
_MEASURED = ".measured"
_FAILURE = ".failure"
_REQUIREMENT = re.compile(r"[-\w.]{1,40}==[\w.+]{1,40}", re.ASCII)


class _NotFoundError(RoostError):
    pass


class MLServerConnection(Connection):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._channel = grpc.aio.insecure_channel(str(HostPort(endpoint.host, endpoint.grpc_port)), _OPTIONS)
        self._closed = False

    async def established(self) -> None:
        while True:
            # Liveness, because readiness is false while any model loads. The two ports open one after the other.
            with contextlib.suppress(ServerGoneError, RoostError, OSError):
                await self.ping()
                _, writer = await asyncio.open_connection(self._endpoint.host, self._endpoint.http_port)
                writer.close()
                return
            await asyncio.sleep(0.05)

    async def broken(self) -> None:
        await self._channel.wait_for_state_change(grpc.ChannelConnectivity.READY)

    async def ping(self) -> None:
        with contextlib.suppress(RoostError):  # Any answer is a sign of life.
            await self._call("ServerLive", b"")

    async def is_loaded(self, copy: CopyId) -> bool:
        try:
            answer = await self._call("ModelReady", wrappers_pb2.StringValue(value=str(copy)).SerializeToString())
        except RoostError:
            return False
        return wrappers_pb2.BoolValue.FromString(answer).value

    async def load(self, copy: CopyId, folder: Path) -> None:
        (folder / _MEASURED).unlink(missing_ok=True)
        try:
            with model_settings.visible(folder):
                await self._call("RepositoryModelLoad", _repository_request(copy))
        except _NotFoundError as error:
            raise RoostError(f"{error}: the server must be started on the folder {folder.parent}") from None
        except RoostError as error:
            raise LoadError(f"MLServer could not load it: {error}", _diagnosis(folder)) from None

    async def measured(self, folder: Path) -> int:
        try:
            return max(0, min(sum(map(int, (folder / _MEASURED).read_text().split())), limits.MEMORY_BYTES))
        except (OSError, ValueError):
            return 0

    async def unload(self, copy: CopyId) -> None:
        with contextlib.suppress(_NotFoundError):
            await self._call("RepositoryModelUnload", _repository_request(copy))

    async def close(self) -> None:
        self._closed = True
        await self._channel.close()

    async def _call(self, method: str, request: bytes) -> bytes:
        if self._closed:
            raise ServerGoneError
        path = f"/inference.GRPCInferenceService/{method}"
        call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(path)
        try:
            return await call(request)
        except asyncio.CancelledError:
            # Closing the channel cancels its calls, which gRPC shows as if their tasks had been cancelled.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ServerGoneError from None
        except grpc.aio.AioRpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                raise ServerGoneError from None
            kind = _NotFoundError if error.code() is grpc.StatusCode.NOT_FOUND else RoostError
            raise kind(error.details() or error.code().name) from None


def _diagnosis(folder: Path) -> Diagnosis:
    """As Roost's runtime noted it, from inside the server."""
    try:
        details, requirements = json.loads((folder / _FAILURE).read_bytes())
        return Diagnosis(str(details), tuple(filter(_REQUIREMENT.fullmatch, requirements[:1])))
    except (OSError, ValueError, TypeError):
        return Diagnosis()


def _repository_request(copy: CopyId) -> bytes:
    """The model's name as field 2. Well-known types have the shape of every message needed here."""
    return any_pb2.Any(value=str(copy).encode()).SerializeToString()
