"""Small pieces of Envoy's configuration, in its JSON form."""

from pathlib import Path
from typing import Any

from roost_common.addresses import HostPort

Json = dict[str, Any]

# The most that Envoy holds of one request, and so the largest gRPC request: the filter reads those whole.
BUFFER_BYTES = 256 * 2**20
LARGE_WINDOWS = {"initial_stream_window_size": BUFFER_BYTES, "initial_connection_window_size": 4 * BUFFER_BYTES}
NO_LIMIT = 2**30
# Ends the requests of a caller that has vanished.
KEEPALIVE = {"keepalive_time": 60, "keepalive_interval": 10, "keepalive_probes": 6}
# Servers close an idle connection after 5 s or so. A request sent just then would be lost.
REST_IDLE_TIMEOUT = "2s"


def typed(kind: str, **fields: Any) -> Json:
    return {"@type": f"type.googleapis.com/envoy.extensions.{kind}", **fields}


def extension(name: str, kind: str, **fields: Any) -> Json:
    return {"name": name, "typed_config": typed(kind, **fields)}


def address(where: HostPort | Path) -> Json:
    if isinstance(where, Path):
        return {"pipe": {"path": str(where), "mode": 0o600}}
    return {"socket_address": {"address": where.host, "port_value": where.port}}


def http_listener(
    name: str, where: HostPort | Path, filters: list[Json], *, tls: Json | None = None, **settings: Any
) -> Json:
    router = extension("router", "filters.http.router.v3.Router", suppress_envoy_headers=True, dynamic_stats=False)
    manager = extension(
        "http",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix=name,
        http_filters=[*filters, router],
        generate_request_id=False,
        **settings,
    )
    # With reuse_port, a second gateway would share the port in silence.
    return {
        "name": name,
        "address": address(where),
        "enable_reuse_port": False,
        "filter_chains": [{"filters": [manager], "transport_socket": tls}],
    }


def cluster(
    name: str, *, http2: Json | None = None, idle_timeout: str = "0s", limit: int = NO_LIMIT, **settings: Any
) -> Json:
    protocol = {"http_protocol_options": {}} if http2 is None else {"http2_protocol_options": http2}
    options = "upstreams.http.v3.HttpProtocolOptions"
    limits = dict.fromkeys(("max_connections", "max_pending_requests", "max_requests", "max_retries"), limit)
    return {
        "name": name,
        "connect_timeout": "2s",
        "circuit_breakers": {"thresholds": [limits]},
        "typed_extension_protocol_options": {
            f"envoy.extensions.{options}": typed(
                options, explicit_http_config=protocol, common_http_protocol_options={"idle_timeout": idle_timeout}
            )
        },
        **settings,
    }


def members(name: str, *places: HostPort | Path) -> Json:
    endpoints = [{"endpoint": {"address": address(place)}} for place in places]
    return {"cluster_name": name, "endpoints": [{"lb_endpoints": endpoints}]}


def health_check(*, interval: str, timeout: str, **kind: Json) -> Json:
    thresholds = {"healthy_threshold": 1, "unhealthy_threshold": 1}
    return {"interval": interval, "no_traffic_interval": interval, "timeout": timeout, **thresholds, **kind}
