"""All that an Envoy needs to be a gateway. The routes and the replicas come from the scheduler."""

import importlib.metadata
import json
import socket
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from roost_common import transport
from roost_common.addresses import HostPort
from roost_common.envoy import parts
from roost_common.envoy.parts import Json, cluster, extension, members
from roost_common.errors import RoostError
from roost_scheduler.routing import layout
from roost_scheduler.routing.envoy.desk import desk
from roost_scheduler.routing.envoy.script import script

WAITING_FOR_WAKE = 10_000  # Requests that one gateway holds for sleeping models.
_FROM_SCHEDULER = {"ads": {}, "initial_fetch_timeout": "0s"}  # Never start without it.
_FOREVER = f"{100 * 365 * 86400}s"


@dataclass(frozen=True)
class Settings:
    listen: HostPort  # The host is an IP address.
    schedulers: Sequence[HostPort]
    token: str | None
    sockets: Path  # A folder for the sockets through which Envoy calls itself.

    def socket(self, name: str) -> Path:
        return self.sockets / f"roost-{name}.sock"


def bootstrap(settings: Settings) -> Json:
    # The same after a restart, or the scheduler would go on waiting for the gateway that this one replaces.
    name = f"gateway-{zlib.crc32(f'{socket.gethostname()} {settings.listen}'.encode()):08x}"
    version = importlib.metadata.version("roost")
    return {
        "node": {"id": name, "cluster": "roost"},
        "dynamic_resources": {"ads_config": _discovery(settings, name)},
        "static_resources": {
            "listeners": [_listener(settings, name, version), desk(settings.socket("desk"), "roost", version)],
            "clusters": [*_replica_clusters(), *_scheduler_clusters(settings), *_own_clusters(settings)],
        },
        # Each shard would otherwise keep a dozen statistics.
        "stats_config": {"stats_matcher": {"exclusion_list": {"patterns": [{"prefix": "http.gateway.rds."}]}}},
    }


def _discovery(settings: Settings, name: str) -> Json:
    if "%" in (settings.token or ""):
        raise RoostError("Envoy cannot send a token that has '%' in it: give the scheduler another")
    metadata = [(layout.GATEWAY_HEADER, name), *transport.bearer(settings.token)]
    backoff = {"retry_back_off": {"base_interval": "0.05s", "max_interval": "0.5s"}}
    service = {
        "envoy_grpc": {"cluster_name": "scheduler", "retry_policy": backoff},
        "initial_metadata": [{"key": key, "value": value} for key, value in metadata],
    }
    return {"api_type": "DELTA_GRPC", "set_node_on_first_message_only": True, "grpc_services": [service]}


def _listener(settings: Settings, name: str, version: str) -> Json:
    program = script(
        {
            "GATEWAY_NAME": name,
            "AUTHORIZATION": dict(transport.bearer(settings.token)).get("authorization", ""),
            "SERVER_METADATA": json.dumps({"name": "roost", "version": version, "extensions": []}),
            "THREADS_SOCKET": str(settings.socket("threads")),
            "MIRROR_SOCKET": str(settings.socket("mirror")),
        }
    )
    lua = extension(
        layout.LUA_FILTER,
        "filters.http.lua.v3.Lua",
        default_source_code={"inline_string": program},
        clear_route_cache=False,
    )
    shards = {
        "name": "shards",
        "scope_key_builder": {"fragments": [{"header_value_extractor": {"name": layout.SHARD_HEADER, "index": 0}}]},
        "rds_config_source": _FROM_SCHEDULER,
        "scoped_rds": {"scoped_rds_config_source": _FROM_SCHEDULER},
    }
    listener = parts.http_listener(
        "gateway",
        settings.listen,
        [lua],
        scoped_routes=shards,
        http2_protocol_options=parts.LARGE_WINDOWS,
        local_reply_config={"mappers": _unreachable_replies()},
        # Makes every caller an outsider, whose x-envoy-* headers are dropped.
        use_remote_address=True,
        skip_xff_append=True,
        stream_idle_timeout="0s",  # The threads' own requests never end.
        drain_timeout="0.1s",
    )
    # One listener, so that the requests which Envoy sends itself meet the same Lua state as its callers'.
    return listener | {
        "additional_addresses": [
            {"address": parts.address(settings.socket(own)), "tcp_keepalive": {"keepalive_probes": 0}}
            for own in ("threads", "mirror")
        ],
        # Ends the requests of a caller that has vanished.
        "tcp_keepalive": {"keepalive_time": 60, "keepalive_interval": 10, "keepalive_probes": 6},
        "connection_balance_config": {"exact_balance": {}},
        "per_connection_buffer_limit_bytes": parts.BUFFER_BYTES,
    }


def _unreachable_replies() -> list[Json]:
    """Envoy's own errors, with the model's name and in the form that each protocol's clients read."""

    def reply(flags: list[str], problem: str) -> list[Json]:
        message = f"model '%REQ(seldon-model)%' {problem}"
        failed = {"response_flag_filter": {"flags": flags}}
        is_grpc = {"header_filter": {"header": {"name": ":path", "string_match": {"prefix": "/inference."}}}}
        return [
            {
                "filter": {"and_filter": {"filters": [failed, is_grpc]}},
                "status_code": 503,
                "body_format_override": {"text_format_source": {"inline_string": message}},
            },
            {"filter": failed, "status_code": 503, "body_format_override": {"json_format": {"error": message}}},
        ]

    return [
        *reply(["UC", "UR", "UPE"], "did not answer: its replica broke off, and may have run the request"),
        *reply(["UH", "UF"], "is not serving: none of its replicas could be reached"),
    ]


def _replica_clusters() -> list[Json]:
    """Each has every replica, and sends a request only to those that the filter lists for it."""

    def policy(name: str, kind: str, **fields: object) -> Json:
        chosen = extension(
            f"envoy.load_balancing_policies.{name}", f"load_balancing_policies.{name}.v3.{kind}", **fields
        )
        return {"policies": [{"typed_extension_config": chosen}]}

    nowhere = policy(
        "subset",
        "Subset",
        fallback_policy="NO_FALLBACK",
        subset_selectors=[{"keys": ["none"]}],
        subset_lb_policy=policy("random", "Random"),
    )
    listed = policy(
        "override_host",
        "OverrideHost",
        override_host_sources=[{"header": layout.HOSTS_HEADER}],
        fallback_policy=nowhere,
    )
    shared: Json = {
        "type": "EDS",
        "eds_cluster_config": {"eds_config": _FROM_SCHEDULER},
        "load_balancing_policy": listed,
    }
    return [
        # Servers close an idle connection after 5 s or so. A request sent just then would be lost.
        cluster(layout.REST_CLUSTER, idle_timeout="2s", **shared),
        cluster(layout.GRPC_CLUSTER, idle_timeout="60s", http2={}, **shared),
    ]


def _scheduler_clusters(settings: Settings) -> list[Json]:
    """Wakes have a cluster of their own, so that a flood of them cannot crowd out the rest."""
    keepalive = {"interval": f"{transport.KEEPALIVE_SECONDS}s", "timeout": f"{transport.PING_TIMEOUT_SECONDS}s"}
    shared: Json = {
        "type": "STRICT_DNS",
        "dns_lookup_family": "V4_PREFERRED",
        "http2": {"connection_keepalive": keepalive},
    }
    if len(settings.schedulers) > 1:
        shared["health_checks"] = [parts.health_check(interval="0.25s", timeout="2s", grpc_health_check={})]
        shared["common_lb_config"] = {"healthy_panic_threshold": {"value": 0}}
        shared["close_connections_on_host_health_failure"] = True  # Sooner than a keepalive finds a frozen leader.
    return [
        cluster(name, limit=limit, load_assignment=members(name, *settings.schedulers), **shared)
        for name, limit in (("scheduler", parts.NO_LIMIT), ("waker", WAITING_FOR_WAKE))
    ]


def _own_clusters(settings: Settings) -> list[Json]:
    first_thread = parts.health_check(interval="0.01s", timeout=_FOREVER, http_health_check={"path": "/thread/0"})
    kinds: dict[str, Json] = {
        "threads": {"health_checks": [first_thread]},  # See scheduler.lua.
        layout.DESK_CLUSTER: {"http2": {}},
        layout.MIRROR_CLUSTER: {"http2": {}},
    }
    return [cluster(name, load_assignment=members(name, settings.socket(name)), **kind) for name, kind in kinds.items()]
