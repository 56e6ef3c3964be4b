"""Puts a service on a gRPC server. Its methods take a request and return, yield or raise; they know nothing of gRPC."""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from roost_scheduler.api.errors import CODES
from roost_scheduler.core.outcome import Rejected

_Context = grpc.aio.ServicerContext[Any, Any]
_SHAPES: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def bind(server: grpc.aio.Server, descriptor: ServiceDescriptor, service: object) -> None:
    handlers = {method.name: _handler(method, getattr(service, method.name)) for method in descriptor.methods}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(descriptor.full_name, handlers)])


def _handler(method: MethodDescriptor, implementation: Callable[[Any], Any]) -> Any:
    async def respond(request: Any, context: _Context) -> Any:
        try:
            if not method.server_streaming:
                return await implementation(request)
            async with aclosing(implementation(request)) as responses:
                async for response in responses:
                    await context.write(response)
        except Rejected as rejection:
            await context.abort(CODES[type(rejection)], str(rejection))
        except grpc.aio.InternalError:  # How a write says that the caller has gone.
            pass

    return _SHAPES[method.client_streaming, method.server_streaming](
        respond, GetMessageClass(method.input_type).FromString, GetMessageClass(method.output_type).SerializeToString
    )
