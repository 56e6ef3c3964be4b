"""Ports for a server that the agent starts. They stay the same from one start to the next, if they can."""

import contextlib
import errno
import random
import socket
from pathlib import Path

from roost_common.errors import RoostError

# Below the range that the kernel hands out, so that no outgoing connection takes a port while its server restarts.
_RANGE = range(30_000, 32_768, 2)


def choose(host: str, record: Path) -> tuple[int, int]:
    """Two neighbouring ports that are free on `host`."""
    candidates = random.sample(_RANGE, len(_RANGE))
    with contextlib.suppress(OSError, ValueError):
        if (last := int(record.read_text())) in _RANGE:
            candidates.insert(0, last)
    for port in candidates:
        if _is_free(host, port) and _is_free(host, port + 1):
            with contextlib.suppress(OSError):  # A full disk is no reason not to serve.
                record.write_text(str(port))
            return port, port + 1
    raise RoostError(f"no two ports are free on {host} from {_RANGE.start} to {_RANGE.stop}")


def require_free(host: str, port: int) -> None:
    if not _is_free(host, port):
        raise RoostError(f"port {port} on {host} is already in use")


def _is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise RoostError(f"cannot listen on {host}: {error.strerror}") from None
        return False
    return True
