"""The xDS resources: two clusters that hold every replica, and a route configuration for each shard of the table."""

import functools
import hashlib
from collections.abc import Iterable
from datetime import timedelta

from google.protobuf.message import Message

from roost_common.addresses import HostPort
from roost_common.envoy import openai
from roost_proto.xds import envoy_pb2 as xds
from roost_scheduler.routing import layout

ENDPOINTS = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
SCOPES = "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration"
ROUTES = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"

_NO_LIMIT = timedelta(0)


def endpoints(cluster: str, members: Iterable[HostPort]) -> xds.Resource:
    """Its version lists its members, so an Envoy that reconnects tells a new scheduler what it has."""
    ordered = sorted(members)
    assignment = xds.ClusterLoadAssignment(cluster_name=cluster)
    group = assignment.endpoints.add()
    for host, port in ordered:
        group.lb_endpoints.add().endpoint.address.socket_address.CopyFrom(
            xds.SocketAddress(address=host, port_value=port)
        )
    return _resource(ENDPOINTS, cluster, " ".join(["members", *map(str, ordered)]), assignment)


def members_in(version: str) -> set[HostPort]:
    return set(map(HostPort.parse, version.split()[1:]))


@functools.cache
def scopes() -> list[xds.Resource]:
    def scope(name: str) -> xds.Resource:
        message = xds.ScopedRouteConfiguration(name=name, route_configuration_name=name)
        message.key.fragments.add(string_key=name)
        return _resource(SCOPES, name, "1", message)

    return [scope(str(number)) for number in range(layout.ALL_SHARDS)]


def shard(number: int, lines: Iterable[str]) -> xds.Resource:
    """The lines ride in metadata, which costs Envoy a fraction of what a route for each model would.

    Envoy copies metadata each time that the filter reads it. So the filter keeps the lines, and reads them again only
    when the edition, which it finds on the route, has changed.
    """
    text = "\n".join(["", *lines])
    edition = hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
    configuration = xds.RouteConfiguration(name=str(number), virtual_hosts=[_virtual_host()])
    host = configuration.virtual_hosts[0]
    host.metadata.filter_metadata[layout.LUA_FILTER]["lines"] = text
    for route in host.routes:
        route.metadata.filter_metadata[layout.LUA_FILTER]["edition"] = edition
    digest = hashlib.blake2b(configuration.SerializeToString(deterministic=True), digest_size=10)
    return _resource(ROUTES, str(number), digest.hexdigest(), configuration)


@functools.cache
def _virtual_host() -> xds.VirtualHost:
    host = xds.VirtualHost(name="models", domains=["*"])
    # The cheapest way for the filter to learn which request a reply answers. It then writes the header's real value.
    flight = xds.HeaderValueOption(
        header=xds.HeaderValue(key=layout.ROUTE_HEADER, value=f"%REQ({layout.FLIGHT_HEADER})%"),
        append_action=xds.HeaderValueOption.OVERWRITE_IF_EXISTS_OR_ADD,
    )
    clusters = {"/v2/": layout.REST_CLUSTER, "/inference.": layout.GRPC_CLUSTER, openai.PREFIX: layout.REST_CLUSTER}
    for prefix, cluster in clusters.items():
        action = host.routes.add(match=xds.RouteMatch(prefix=prefix), response_headers_to_add=[flight]).route
        action.cluster = cluster
        action.timeout.FromTimedelta(_NO_LIMIT)
        action.request_mirror_policies.add(cluster_header=layout.MIRROR_HEADER)
        # The filter turns retries on, for a request that has another copy to try.
        action.retry_policy.num_retries.value = layout.ATTEMPTS - 1
        action.retry_policy.retry_back_off.base_interval.FromMilliseconds(1)
    host.routes.add(match=xds.RouteMatch(prefix="/desk/"), route=xds.RouteAction(cluster=layout.DESK_CLUSTER))
    return host


def _resource(type_url: str, name: str, version: str, message: Message) -> xds.Resource:
    resource = xds.Resource(name=name, version=version)
    resource.resource.type_url, resource.resource.value = type_url, message.SerializeToString()
    return resource
