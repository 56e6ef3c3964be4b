"""gRPC settings that both ends of a connection to the scheduler share."""

from collections.abc import Sequence

import grpc

from roost_common import limits
from roost_common.addresses import HostPort
from roost_common.tls import Tls

Options = Sequence[tuple[str, int]]

# A silent peer is noticed within the sum of these two.
KEEPALIVE_SECONDS = 4
PING_TIMEOUT_SECONDS = 3

# The header with which the scheduler asks for a stream's first message. If a refusal crosses a write, gRPC's asyncio
# client reports an internal error in its place (grpc/grpc#36066), so the agent does not write before this.
GO_AHEAD = "roost-go-ahead"

# How a RESOURCE_EXHAUSTED begins if the same request may work later.
OVERLOADED = "the scheduler is overloaded"

_BOTH_ENDS = (
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.keepalive_timeout_ms", PING_TIMEOUT_SECONDS * 1000),
    ("grpc.http2.ping_timeout_ms", PING_TIMEOUT_SECONDS * 1000),
    ("grpc.http2.max_pings_without_data", 0),
)

CHANNEL_OPTIONS = (
    *_BOTH_ENDS,
    # A little sooner than the scheduler, which is then spared its own pings for as long as these come.
    ("grpc.keepalive_time_ms", KEEPALIVE_SECONDS * 1000 - 200),
    # Otherwise a new channel inherits the backoff of an old one in the same process.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
)

SERVER_OPTIONS = (
    *_BOTH_ENDS,
    ("grpc.keepalive_time_ms", KEEPALIVE_SECONDS * 1000),
    # Otherwise a second scheduler binds the same port in silence.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.max_ping_strikes", 0),
    # gRPC otherwise cancels calls at random once a thousand of them wait to be picked up.
    ("grpc.server.max_pending_requests", limits.WAITING_CALLS),
    ("grpc.server.max_pending_requests_hard_limit", limits.WAITING_CALLS),
    # And any that has waited for 30 s. How long a call may wait is for its caller to say.
    ("grpc.server_max_unrequested_time_in_server", 24 * 3600),
    # Otherwise gRPC takes in megabytes of each call that is not being read yet. This way it takes 64 KiB.
    # The price: over a distant link an upload moves about one piece, 1 MiB, for each round trip or two.
    ("grpc.http2.bdp_probe", 0),
)


def channel(address: HostPort, tls: Tls, options: Options = CHANNEL_OPTIONS) -> grpc.Channel:
    """It reads the TLS files now, and raises RoostError if they are unusable."""
    target = f"dns:///{address}"
    return grpc.secure_channel(target, _credentials(tls), options) if tls else grpc.insecure_channel(target, options)


def aio_channel(address: HostPort, tls: Tls, options: Options = CHANNEL_OPTIONS) -> grpc.aio.Channel:
    target = f"dns:///{address}"
    if tls:
        return grpc.aio.secure_channel(target, _credentials(tls), options)
    return grpc.aio.insecure_channel(target, options)


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    ca, cert, key = tls.read()
    return grpc.ssl_channel_credentials(ca, key, cert)


def bearer(token: str | None) -> tuple[tuple[str, str], ...]:
    """The call metadata that carries a token."""
    return (("authorization", f"Bearer {token}"),) if token else ()
