"""roost.v1.Agents: the stream of Roost's own agent."""

import asyncio
from collections.abc import AsyncIterator

from roost_common import limits
from roost_proto import link_pb2 as pb
from roost_scheduler.api import models, servers, validation
from roost_scheduler.api.errors import Unavailable
from roost_scheduler.api.sessions import Session
from roost_scheduler.core.definitions import Profile
from roost_scheduler.core.events import Condition, Holding, Leaving, Report, Reported
from roost_scheduler.core.outcome import Invalid, Rejected
from roost_scheduler.core.routes import Address
from roost_scheduler.engine import Engine

REPORTS_PER_EVENT = 500
ORDER_BYTES_PER_MESSAGE = 2**18

_CONDITIONS = {pb.CopyState.Value(condition.name): condition for condition in Condition}
_HELD = (pb.LOADING, pb.LOADED, pb.UNLOADING)


class LinkService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def Link(self, messages: AsyncIterator[pb.AgentMessage]) -> AsyncIterator[pb.Orders]:
        if (first := await anext(messages, None)) is None:
            return
        if not first.HasField("hello"):
            raise Invalid("the first message must be a hello")
        hello = first.hello
        replica = servers.to_replica_id(hello.server, hello.replica)
        async with self._engine.session(replica, _profile(hello), _holdings(hello)) as session:
            del first, hello  # It can be large, and this frame lasts as long as the agent does.
            listening = asyncio.create_task(self._listen(session, messages))
            try:
                while True:
                    yield self._next_orders(session)
                    await session.news()
            finally:
                listening.cancel()

    async def _listen(self, session: Session, messages: AsyncIterator[pb.AgentMessage]) -> None:
        """It reads on only when the last reports are dealt with, so a flood slows nobody but its sender."""
        try:
            async for message in messages:
                if message.HasField("leaving"):
                    await self._engine.submit(Leaving(session.replica, session.number))
                reports = message.reports.reports
                for start in range(0, len(reports), REPORTS_PER_EVENT):
                    some = tuple(map(_report, reports[start : start + REPORTS_PER_EVENT]))
                    await self._engine.submit(Reported(session.replica, session.number, some))
        except Rejected as rejection:
            session.end(rejection)
        finally:
            session.end(Unavailable("the agent closed its side of the stream"))

    def _next_orders(self, session: Session) -> pb.Orders:
        message = pb.Orders(epoch=self._engine.store.epoch, drained=session.drained is not None)
        room = ORDER_BYTES_PER_MESSAGE
        while room > 0 and (order := session.next_order()):
            definition = order.definition
            if order.load:
                models.fill_model(message.assignments.add(version=order.version, ticket=order.ticket).model, definition)
            else:
                message.removals.add(name=definition.name, version=order.version, ticket=order.ticket)
            room -= limits.NAME_LENGTH + len(definition.spec.content) + len(definition.metadata)
        return message


def _profile(hello: pb.Hello) -> Profile:
    address = Address(hello.host, hello.http_port, hello.grpc_port)
    return servers.to_profile(hello.memory_bytes, hello.capabilities, address, hello.shared, hello.labels)


def _holdings(hello: pb.Hello) -> tuple[Holding, ...]:
    validation.few_enough("holdings", hello.holdings, limits.COPIES_PER_REPLICA)
    holdings = []
    for holding in hello.holdings:
        if holding.state not in _HELD:
            raise Invalid("holdings.state must be LOADING, LOADED or UNLOADING")
        assignment = holding.assignment
        definition = models.to_definition(assignment.model)
        holdings.append(Holding(definition, assignment.version, assignment.ticket, _CONDITIONS[holding.state]))
    return servers.distinct(holdings)


def _report(report: pb.Report) -> Report:
    if report.state not in _CONDITIONS:
        raise Invalid(f"reports.state {report.state} is not a state of a copy")
    return Report(
        report.name, report.version, report.ticket, _CONDITIONS[report.state], report.error[: limits.ERROR_LENGTH]
    )
