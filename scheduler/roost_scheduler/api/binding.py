"""Puts a service on a gRPC server. Its methods take a request and return, yield or raise; they know nothing of gRPC."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from roost_common import transport
from roost_proto import control_pb2
from roost_scheduler.api.intake import Intake
from roost_scheduler.core.outcome import Invalid, Rejected
from roost_scheduler.engine import callers
from roost_scheduler.engine.errors import CODES

_Context = grpc.aio.ServicerContext[Any, Any]
_SHAPES: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}
# gRPC reads a lone request before its handler runs. Served as a stream, which is the same on the wire, it can wait.
_ADMITTED = control_pb2.DESCRIPTOR.services_by_name["Control"].methods_by_name["Apply"]


def bind(server: grpc.aio.Server, descriptor: ServiceDescriptor, service: object) -> None:
    handlers = {method.name: _handler(method, getattr(service, method.name)) for method in descriptor.methods}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(descriptor.full_name, handlers)])


def _decoder(method: MethodDescriptor) -> Callable[[bytes], Any]:
    parse = GetMessageClass(method.input_type).FromString

    def decode(data: bytes) -> Any:
        try:
            message = parse(data)
        except DecodeError:
            raise Invalid(f"the request is not a {method.input_type.full_name} message") from None
        callers.check_speaker(message)
        return message

    return decode


def _handler(method: MethodDescriptor, implementation: Callable[[Any], Any]) -> Any:
    answer = _answerer(method, implementation)

    async def respond(received: Any, context: _Context) -> Any:
        try:
            return await answer(received, context)
        except callers.Forbidden as refusal:
            code, details = grpc.StatusCode.PERMISSION_DENIED, str(refusal)
        except Rejected as rejection:
            code, details = CODES[type(rejection)], str(rejection)
        except grpc.aio.InternalError:  # How a write says that the caller has gone.
            return None
        # Out here, because gRPC keeps what this raises, and with it any earlier error and the request in its frames.
        return await context.abort(code, details)

    return _SHAPES[method.client_streaming or method is _ADMITTED, method.server_streaming](
        respond, response_serializer=GetMessageClass(method.output_type).SerializeToString
    )


def _answerer(method: MethodDescriptor, implementation: Callable[[Any], Any]) -> Callable[[Any, _Context], Any]:
    decode, intake = _decoder(method), Intake() if method is _ADMITTED else None

    async def decode_each(stream: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        async for data in stream:
            yield decode(data)

    async def answer(received: Any, context: _Context) -> Any:
        if intake:
            async with intake.admit(context.read) as data:
                return await implementation(decode(data))
        if method.client_streaming:
            await context.send_initial_metadata(((transport.GO_AHEAD, "1"),))
        request = decode_each(received) if method.client_streaming else decode(received)
        if not method.server_streaming:
            return await implementation(request)
        async with aclosing(implementation(request)) as responses:
            async for response in responses:
                await context.write(response)
        return None

    return answer
