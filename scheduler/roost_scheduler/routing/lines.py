"""A route as one line of text, which is how the gateway's filter reads it (envoy/routes.lua).

line    = NAME " " targets " " MIRROR_PERCENT " " targets
targets = target ";" ...
target  = MODEL "/" VERSION "/" WEIGHT "/" ["openai"] "/" ("asleep" | copy "," ...)
copy    = ["seldon+"] LABEL "=" REST_ADDRESS "=" GRPC_ADDRESS
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from roost_common.addresses import HostPort
from roost_scheduler.core.routes import Address, Endpoint, Route, Target
from roost_scheduler.routing.hosts import Hosts


class Line(NamedTuple):
    text: str
    addresses: tuple[Address, ...]  # Resolved: each host is an IP address.
    hosts: tuple[str, ...]  # As the core gave them.


def hosts_of(route: Route) -> tuple[str, ...]:
    targets = route.targets + route.mirror.targets if route.mirror else route.targets
    return tuple(address.host for target in targets for address in target.addresses)


def copy_name(endpoint: Endpoint) -> str:
    """What a gateway calls this copy when it says which are in use."""
    return f"{_text(endpoint.model)}_{endpoint.version}@{_label(endpoint.address)}"


def write(name: str, route: Route, hosts: Hosts) -> Line:
    reached: list[Address] = []

    def copies(addresses: Iterable[Address]) -> Iterable[str]:
        for address in addresses:
            # Envoy would refuse the whole table for one bad port.
            if (ip := hosts.ip(address.host)) and max(address.http_port, address.grpc_port) < 2**16:
                reached.append(Address(ip, address.http_port, address.grpc_port))
                mark = "seldon+" if address.is_seldon else ""
                yield f"{mark}{_label(address)}={HostPort(ip, address.http_port)}={HostPort(ip, address.grpc_port)}"

    def listed(targets: Iterable[Target]) -> str:
        return ";".join(
            f"{_text(target.model)}/{target.version}/{target.weight}/{'openai' if target.speaks_openai else ''}/"
            + (",".join(copies(target.addresses)) if target.addresses else "asleep")
            for target in targets
        )

    targets = listed([Target(name, 0, 1, (), route.speaks_openai)] if route.asleep else route.targets)
    mirror = f"{route.mirror.percent} {listed(route.mirror.targets)}" if route.mirror else "0 "
    return Line(f"{_text(name)} {targets} {mirror}", tuple(reached), hosts_of(route))


def _text(name: str) -> str:
    return quote(name, safe="")


def _label(address: Address) -> str:
    """Stays the same when a name resolves anew. A collision could only make an unload wait."""
    return f"{zlib.crc32(f'{address.host} {address.http_port} {address.grpc_port}'.encode()):x}"
