"""The port where a gang meets."""

import errno
import random
import socket

# Above the range that Linux hands out, so that no outgoing connection takes the port before the worker does.
_RANGE = range(61_000, 65_536)


def claim_port() -> socket.socket:
    """A UDP socket on a number that is free for TCP.

    A worker may take minutes to listen. Held open, the socket keeps every agent on this machine from choosing the
    same number meanwhile, and is not in the worker's way.
    """
    first = random.randrange(len(_RANGE))
    for step in range(len(_RANGE)):
        port = _RANGE[(first + step) % len(_RANGE)]
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("", port))
        except OSError:
            claim.close()
        else:
            return claim
    raise OSError(errno.EADDRINUSE, f"no port is free from {_RANGE[0]} to {_RANGE[-1]}")
