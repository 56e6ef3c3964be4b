"""What the core and the gateways tell each other."""

from typing import NamedTuple

from msgspec import Struct


class Address(NamedTuple):
    """Where a replica's inference server listens. The host is an IP address or a DNS name."""

    host: str
    http_port: int
    grpc_port: int
    is_seldon: bool = False  # Seldon's agent stands before it, and goes by a header rather than the path.


class Target(Struct, frozen=True, gc=False):
    """A version that takes a share of a route's traffic. Its servers know it as `MODEL_VERSION`."""

    model: str
    version: int
    weight: int  # Above zero, and relative to the targets beside it.
    addresses: tuple[Address, ...]  # None only for an experiment's candidate that is asleep.
    speaks_openai: bool = False  # In place of the Open Inference Protocol.


class Mirror(Struct, frozen=True, gc=False):
    """Gets a copy of `percent` of a route's requests. Its replies are dropped."""

    targets: tuple[Target, ...]
    percent: int


class Route(Struct, frozen=True, gc=False):
    """Where requests for `MODEL` or `NAME.experiment` go. With no targets, the name is known but not serving."""

    targets: tuple[Target, ...] = ()
    mirror: Mirror | None = None
    asleep: bool = False  # There are no targets, but a request should wake the model and wait.
    speaks_openai: bool = False  # What a model that is asleep will speak.


class Endpoint(NamedTuple):
    """One copy, as a gateway sees it."""

    model: str
    version: int
    address: Address


class Traffic(NamedTuple):
    """What one gateway saw of one version since its last report."""

    model: str
    version: int
    answered: int
    failed: int  # Of those answered: 5xx, or a gRPC code that blames the server.
    queue: float  # The mean number of requests in flight, those that have not ended included.


class GatewayConnected(Struct, frozen=True):
    gateway: str  # Unique to the process, and the same each time that it reconnects.


class GatewayAcked(Struct, frozen=True):
    """Each request that the gateway takes from now on is routed by this revision of the table, or a later one."""

    gateway: str
    revision: int


class GatewayLeft(Struct, frozen=True):
    gateway: str


class RequestsEnded(Struct, frozen=True):
    """No request is in flight to these endpoints, which the gateways no longer route to."""

    endpoints: tuple[Endpoint, ...]


class TrafficSeen(Struct, frozen=True):
    gateway: str
    traffic: tuple[Traffic, ...]


GatewayEvent = GatewayConnected | GatewayAcked | GatewayLeft | RequestsEnded | TrafficSeen
