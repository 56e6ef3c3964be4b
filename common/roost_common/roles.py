"""What a token or a certificate lets its holder be."""

from enum import StrEnum
from typing import NamedTuple, Self

from roost_common import limits
from roost_common.errors import RoostError

# A certificate carries its grant as a URI among its subject's alternative names, such as roost://agent/pool.
URI_PREFIX = "roost://"


class Role(StrEnum):
    ADMIN = "admin"
    DEPLOYER = "deployer"
    VIEWER = "viewer"
    AGENT = "agent"
    GATEWAY = "gateway"


class Grant(NamedTuple):
    role: Role
    server: str = ""  # The only one that an agent may speak for. Empty: any.

    @classmethod
    def checked(cls, role: str, server: str = "") -> Self:
        if role not in tuple(Role):
            raise RoostError(f"{role[:40]!r} is not a role: choose from {', '.join(Role)}")
        if server and role != Role.AGENT:
            raise RoostError(f"only the agent role is tied to a server, and the {role} role is not")
        if server and (problem := limits.name_problem(server)):
            raise RoostError(f"the server's name {problem}")
        return cls(Role(role), server)

    @classmethod
    def parse(cls, text: str) -> Self:
        """ROLE, or agent/SERVER."""
        role, slash, server = text.partition("/")
        if slash and not server:
            raise RoostError(f"{text[:40]!r} names no server: write ROLE or agent/SERVER")
        return cls.checked(role, server)

    def __str__(self) -> str:
        return f"{self.role}/{self.server}" if self.server else self.role.value
