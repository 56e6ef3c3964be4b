"""All that an Envoy needs to be a gateway. The routes and the replicas come from the scheduler."""

import importlib.metadata
import json
import socket
import zlib
from dataclasses import dataclass
from pathlib import Path

from roost_common import transport
from roost_common.envoy import failures, openai, parts, secrets
from roost_common.envoy.parts import Json, cluster, extension, members
from roost_common.errors import RoostError
from roost_scheduler.routing import layout
from roost_scheduler.routing.envoy.desk import desk
from roost_scheduler.routing.envoy.script import script
from roost_scheduler.routing.envoy.settings import Settings

WAITING_FOR_WAKE = 10_000  # Requests that one gateway holds for sleeping models.
_FROM_SCHEDULER = {"ads": {}, "initial_fetch_timeout": "0s"}  # Never start without it.
_FOREVER = f"{100 * 365 * 86400}s"


@dataclass(frozen=True)
class Plan:
    settings: Settings  # The host to listen on is an IP address.
    token: str | None
    sockets: Path  # A folder for the sockets through which Envoy calls itself.
    secrets: secrets.Secrets

    def socket(self, name: str) -> Path:
        return self.sockets / f"roost-{name}.sock"


def bootstrap(plan: Plan) -> Json:
    # The same after a restart, or the scheduler would go on waiting for the gateway that this one replaces.
    name = f"gateway-{zlib.crc32(f'{socket.gethostname()} {plan.settings.listen}'.encode()):08x}"
    version = importlib.metadata.version("roost")
    return {
        "node": {"id": name, "cluster": "roost"},
        "dynamic_resources": {"ads_config": _discovery(plan, name)},
        "static_resources": {
            "listeners": [_listener(plan, name, version), desk(plan.socket("desk"), "roost", version)],
            "clusters": [*_replica_clusters(plan), *_scheduler_clusters(plan), *_own_clusters(plan)],
        },
        # Each shard would otherwise keep a dozen statistics.
        "stats_config": {"stats_matcher": {"exclusion_list": {"patterns": [{"prefix": "http.gateway.rds."}]}}},
    }


def _discovery(plan: Plan, name: str) -> Json:
    if "%" in (plan.token or ""):
        raise RoostError("Envoy cannot send a token that has '%' in it: give the scheduler another")
    metadata = [(layout.GATEWAY_HEADER, name), *transport.bearer(plan.token)]
    backoff = {"retry_back_off": {"base_interval": "0.05s", "max_interval": "0.5s"}}
    service = {
        "envoy_grpc": {"cluster_name": "scheduler", "retry_policy": backoff},
        "initial_metadata": [{"key": key, "value": value} for key, value in metadata],
    }
    return {"api_type": "DELTA_GRPC", "set_node_on_first_message_only": True, "grpc_services": [service]}


def _listener(plan: Plan, name: str, version: str) -> Json:
    settings = plan.settings
    program = script(
        {
            "GATEWAY_NAME": name,
            "AUTHORIZATION": dict(transport.bearer(plan.token)).get("authorization", ""),
            "SERVER_METADATA": json.dumps({"name": "roost", "version": version, "extensions": []}),
            "THREADS_SOCKET": str(plan.socket("threads")),
            "KEY_FILE": str(settings.key_file or ""),
            "NEED_CERTIFICATE": bool(settings.caller_ca),
            "UNREACHED_HEADER": failures.UNREACHED_HEADER,
            "OPENAI_PREFIX": openai.PREFIX,
            "OPENAI_PATHS": " ".join(openai.INFERENCE_PATHS),
            "MIRROR_SOCKET": str(plan.socket("mirror")),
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
        # It is callers.lua that insists on a certificate, as Envoy's requests to itself have none.
        tls=plan.secrets.for_listener("callers", settings.for_callers, insist=False) if settings.for_callers else None,
        scoped_routes=shards,
        http2_protocol_options=parts.LARGE_WINDOWS,
        local_reply_config=failures.replies(over_tls=bool(settings.to_servers)),
        # Makes every caller an outsider, whose x-envoy-* headers are dropped.
        use_remote_address=True,
        skip_xff_append=True,
        stream_idle_timeout="0s",  # The threads' own requests never end.
        drain_timeout="0.1s",
    )
    # One listener, so that the requests which Envoy sends itself meet the same Lua state as its callers'.
    return listener | {
        "additional_addresses": [
            {"address": parts.address(plan.socket(own)), "tcp_keepalive": {"keepalive_probes": 0}}
            for own in ("threads", "mirror")
        ],
        "tcp_keepalive": parts.KEEPALIVE,
        "connection_balance_config": {"exact_balance": {}},
        "per_connection_buffer_limit_bytes": parts.BUFFER_BYTES,
    }


def _replica_clusters(plan: Plan) -> list[Json]:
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
    if tls := plan.settings.to_servers:
        shared["transport_socket"] = plan.secrets.for_cluster("servers", tls)
    return [
        cluster(layout.REST_CLUSTER, idle_timeout=parts.REST_IDLE_TIMEOUT, **shared),
        cluster(layout.GRPC_CLUSTER, idle_timeout="60s", http2={}, **shared),
    ]


def _scheduler_clusters(plan: Plan) -> list[Json]:
    """Wakes have a cluster of their own, so that a flood of them cannot crowd out the rest."""
    keepalive = {"interval": f"{transport.KEEPALIVE_SECONDS}s", "timeout": f"{transport.PING_TIMEOUT_SECONDS}s"}
    shared: Json = {
        "type": "STRICT_DNS",
        "dns_lookup_family": "V4_PREFERRED",
        "http2": {"connection_keepalive": keepalive},
    }
    if tls := plan.settings.to_scheduler:
        names = [name for scheduler in plan.settings.schedulers for name in secrets.host_name(scheduler.host)]
        shared["transport_socket"] = plan.secrets.for_cluster("scheduler", tls, names)
    if len(plan.settings.schedulers) > 1:
        alpn = {"alpn_protocols": ["h2"]}  # A check offers none by itself, and gRPC over TLS insists on it.
        check = parts.health_check(interval="0.25s", timeout="2s", grpc_health_check={}, tls_options=alpn)
        shared["health_checks"] = [check]
        shared["common_lb_config"] = {"healthy_panic_threshold": {"value": 0}}
        shared["close_connections_on_host_health_failure"] = True  # Sooner than a keepalive finds a frozen leader.
    return [
        cluster(name, limit=limit, load_assignment=members(name, *plan.settings.schedulers), **shared)
        for name, limit in (("scheduler", parts.NO_LIMIT), ("waker", WAITING_FOR_WAKE))
    ]


def _own_clusters(plan: Plan) -> list[Json]:
    first_thread = parts.health_check(interval="0.01s", timeout=_FOREVER, http_health_check={"path": "/thread/0"})
    as_caller = {"transport_socket": secrets.unchecked()} if plan.settings.for_callers else {}
    kinds: dict[str, Json] = {
        "threads": {"health_checks": [first_thread], **as_caller},  # See scheduler.lua.
        layout.DESK_CLUSTER: {"http2": {}},
        layout.MIRROR_CLUSTER: {"http2": {}, **as_caller},
    }
    return [cluster(name, load_assignment=members(name, plan.socket(name)), **kind) for name, kind in kinds.items()]
