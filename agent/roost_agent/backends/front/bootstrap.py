"""A front's configuration. One port takes REST and gRPC, and only the calls listed here pass."""

import json

from roost_agent.backends.interface import Endpoint
from roost_common.addresses import HostPort
from roost_common.envoy import failures, openai, parts
from roost_common.envoy.parts import Json
from roost_common.envoy.secrets import Secrets
from roost_common.roles import URI_PREFIX, Role
from roost_common.tls import Tls

# A name can hold no slash, escape or leading dot, so no path can be read as another by the server.
_MODEL = r"/v2/models/\w[\w.-]*(/versions/\w[\w.-]*)?"
_CALLS = (
    ("rest", "POST", rf"{_MODEL}/infer"),
    ("rest", "GET", rf"{_MODEL}(/ready)?"),
    ("rest", "GET", r"/v2(/health/(live|ready))?"),
    *(("rest", "POST", path) for path in openai.INFERENCE_PATHS),
    ("grpc", "POST", r"/inference\.GRPCInferenceService/(Model(Infer|Metadata|Ready)|Server(Live|Metadata|Ready))"),
)
# Any other holder of a certificate could go round the gateway, and its keys.
_GATEWAY = {"san_type": "URI", "matcher": {"exact": f"{URI_PREFIX}{Role.GATEWAY}"}}
_REFUSAL = "only inference, metadata and readiness calls reach this server"


def bootstrap(listen: HostPort, server: Endpoint, tls: Tls, secrets: Secrets) -> Json:
    refusal = {"status": 403, "body": {"inline_string": json.dumps({"error": _REFUSAL})}}
    routes = [*(_route(*call) for call in _CALLS), {"match": {"prefix": "/"}, "direct_response": refusal}]
    listener = parts.http_listener(
        "front",
        listen,
        [],
        tls=secrets.for_listener("front", tls, insist=True, callers=[_GATEWAY]) if tls else None,
        route_config={"virtual_hosts": [{"name": "server", "domains": ["*"], "routes": routes}]},
        local_reply_config=failures.replies(for_gateway=True),
        # Makes every caller an outsider, whose x-envoy-* headers are dropped.
        use_remote_address=True,
        skip_xff_append=True,
        stream_idle_timeout="0s",  # The caller sets the deadline.
    )
    clusters = [
        _cluster("rest", HostPort(server.host, server.http_port), idle_timeout=parts.REST_IDLE_TIMEOUT),
        _cluster("grpc", HostPort(server.host, server.grpc_port), idle_timeout="60s", http2={}),
    ]
    return {
        "node": {"id": "front", "cluster": "roost"},
        "static_resources": {"listeners": [listener | {"tcp_keepalive": parts.KEEPALIVE}], "clusters": clusters},
    }


def _route(cluster: str, method: str, path: str) -> Json:
    match = {"safe_regex": {"regex": path}, "headers": [{"name": ":method", "string_match": {"exact": method}}]}
    return {"match": match, "route": {"cluster": cluster, "timeout": "0s"}}


def _cluster(name: str, address: HostPort, *, idle_timeout: str, http2: Json | None = None) -> Json:
    return parts.cluster(name, idle_timeout=idle_timeout, http2=http2, load_assignment=parts.members(name, address))
