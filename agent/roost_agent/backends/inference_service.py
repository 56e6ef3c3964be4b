"""Calls to a server's gRPC service of the Open Inference Protocol, with messages as bytes."""

import asyncio

import grpc
from google.protobuf import any_pb2

from roost_agent.backends.interface import Endpoint, ServerGoneError
from roost_agent.reconciler import CopyId
from roost_common.addresses import HostPort
from roost_common.errors import RoostError

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
    ("grpc.max_metadata_size", 2**20),  # An error's text travels as metadata.
)


class NotFoundError(RoostError):
    pass


class InferenceService:
    """A call that the server refuses raises RoostError with its words."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._channel = grpc.aio.insecure_channel(str(HostPort(endpoint.host, endpoint.grpc_port)), _OPTIONS)
        self._closed = False

    async def broken(self) -> None:
        await self._channel.wait_for_state_change(grpc.ChannelConnectivity.READY)

    async def load(self, copy: CopyId) -> None:
        await self.call("RepositoryModelLoad", _repository_request(copy))

    async def unload(self, copy: CopyId) -> None:
        await self.call("RepositoryModelUnload", _repository_request(copy))

    async def close(self) -> None:
        self._closed = True
        await self._channel.close()

    async def call(self, method: str, request: bytes = b"") -> bytes:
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
                raise ServerGoneError(error.details()) from None
            kind = NotFoundError if error.code() is grpc.StatusCode.NOT_FOUND else RoostError
            raise kind(error.details() or error.code().name) from None


def _repository_request(copy: CopyId) -> bytes:
    """The model's name as field 2. Well-known types have the shape of every message needed here."""
    return any_pb2.Any(value=str(copy).encode()).SerializeToString()
