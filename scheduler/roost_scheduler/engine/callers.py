"""Who is making the call that the current task serves."""

from contextvars import ContextVar
from typing import NamedTuple

from msgspec.structs import replace

from roost_common.roles import Grant, Role
from roost_proto import link_pb2, seldon_agent_pb2
from roost_scheduler.core.events import Event, UserEvent
from roost_scheduler.core.outcome import Rejected

_SELDON_REQUESTS = (
    seldon_agent_pb2.AgentSubscribeRequest
    | seldon_agent_pb2.ModelEventMessage
    | seldon_agent_pb2.AgentDrainRequest
    | seldon_agent_pb2.ModelScalingTriggerMessage
)


class Forbidden(Rejected):
    """The caller is known, and may not do this."""


class Caller(NamedTuple):
    name: str
    grant: Grant
    digest: bytes | None = None  # Of its token, if that can be revoked.


_ANYONE = Caller("", Grant(Role.ADMIN))  # Where no token is asked for.
current = ContextVar("caller", default=_ANYONE)


def signed(event: Event) -> Event:
    return replace(event, by=current.get().name) if isinstance(event, UserEvent) else event


def check_speaker(message: object) -> None:
    """Raises if an agent's message is about a server that is not its own."""
    caller = current.get()
    if (own := caller.grant.server) and (named := _server_in(message)) not in (None, own):
        raise Forbidden(f"{caller.name} may speak only for the server {own!r}, and not for {named!r:.200}")


def _server_in(message: object) -> str | None:
    if isinstance(message, link_pb2.AgentMessage):
        return message.hello.server if message.HasField("hello") else None
    return message.serverName if isinstance(message, _SELDON_REQUESTS) else None
