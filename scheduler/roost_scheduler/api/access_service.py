"""roost.v1.Access: creates, lists and revokes named tokens."""

import asyncio

from roost_common.errors import RoostError
from roost_common.roles import Grant, Role
from roost_proto import access_pb2 as pb
from roost_scheduler.api import statuses, tokens, validation
from roost_scheduler.api.access import Guard
from roost_scheduler.core import events
from roost_scheduler.core.outcome import Invalid
from roost_scheduler.engine import Engine


class AccessService:
    def __init__(self, engine: Engine, guard: Guard | None) -> None:
        self._engine, self._guard = engine, guard

    async def CreateToken(self, request: pb.CreateTokenRequest) -> pb.CreateTokenResponse:
        name, secret = validation.name("name", request.name), tokens.new_token()
        await self._engine.submit(events.CreateToken(name, tokens.digest_of(secret), _grant(request)))
        return pb.CreateTokenResponse(secret=secret)

    async def ListTokens(self, _: pb.ListTokensRequest) -> pb.TokenList:
        listing = pb.TokenList()
        for name, token in sorted(self._engine.state.tokens.items()):
            entry = listing.tokens.add(name=name, role=token.role, server=token.server, created_by=token.created_by)
            statuses.set_time(entry.created, token.created_at)
        return listing

    async def RevokeToken(self, request: pb.RevokeTokenRequest) -> pb.RevokeTokenResponse:
        reply = self._engine.submit(events.RevokeToken(validation.name("name", request.name)))
        if guard := self._guard:
            reply.add_done_callback(lambda _: guard.end_revoked_streams())
        await asyncio.shield(reply)  # The streams must end even if this caller has gone.
        return pb.RevokeTokenResponse()


def _grant(request: pb.CreateTokenRequest) -> Grant:
    try:
        grant = Grant.checked(request.role, request.server)
    except RoostError as error:
        raise Invalid(str(error)) from None
    if grant.role is Role.AGENT and not grant.server:
        raise Invalid("an agent's token needs the server that it may speak for")
    return grant
