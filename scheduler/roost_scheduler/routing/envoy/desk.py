"""A private listener for what a Lua filter cannot do: answer with a gRPC message, and pause."""

import base64
from pathlib import Path

from google.protobuf.wrappers_pb2 import BoolValue

from roost_common.envoy.parts import Json, extension, http_listener, typed
from roost_scheduler.routing import layout

# How long a thread waits before it calls an absent scheduler again.
PAUSE = "0.1s"


def desk(socket: Path, name: str, version: str) -> Json:
    """A gRPC call to /desk/X comes round again as a plain one to /plain/X, and the bridge frames its answer."""
    metadata = b"".join(bytes([tag, len(text)]) + text.encode() for tag, text in ((0x0A, name), (0x12, version)))
    fault = "filters.http.fault.v3.HTTPFault"
    pause = {"pause": typed(fault, delay={"fixed_delay": PAUSE, "percentage": {"numerator": 100}})}
    routes = [
        {"match": {"prefix": "/desk/"}, "route": {"cluster": layout.DESK_CLUSTER, "prefix_rewrite": "/plain/"}},
        _answer("/plain/yes", BoolValue(value=True).SerializeToString()),
        _answer("/plain/metadata", metadata),
        _answer("/pause", b"done") | {"typed_per_filter_config": pause},
    ]
    bridge = "filters.http.grpc_http1_reverse_bridge.v3.FilterConfig"
    return http_listener(
        "desk",
        socket,
        [extension("pause", fault), extension("bridge", bridge, content_type="text/plain", withhold_grpc_frames=True)],
        route_config={"virtual_hosts": [{"name": "desk", "domains": ["*"], "routes": routes}]},
    )


def _answer(path: str, body: bytes) -> Json:
    content = {"inline_bytes": base64.b64encode(body).decode()}
    return {"match": {"path": path}, "direct_response": {"status": 200, "body": content}}
