"""HOST:PORT, as users type it."""

import ipaddress
import os
import socket
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from roost_common.errors import RoostError

DEFAULT_SCHEDULER = "127.0.0.1:9004"
DEFAULT_GATEWAY = "127.0.0.1:9000"


class HostPort(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        problem = RoostError(f"{text!r} is not an address: write HOST:PORT, such as {DEFAULT_SCHEDULER}")
        try:
            parts = urlsplit(f"//{text.strip()}")
            host, port = parts.hostname, parts.port
        except ValueError:
            raise problem from None
        if not host or port is None or parts.path or parts.username:
            raise problem
        return cls(host, port)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def listen(self) -> socket.socket:
        """gRPC and Envoy fail to bind with a screenful that does not name the cause, so this is tried first."""
        try:
            return socket.create_server(self, family=socket.AF_INET6 if ":" in self.host else socket.AF_INET)
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "no such host"
            raise RoostError(f"cannot listen on {self}: {cause}") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
