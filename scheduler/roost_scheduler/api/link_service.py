"""roost.agent.v1.Agents: the stream of Roost's own agent."""

import asyncio
from collections.abc import AsyncIterator

from roost_proto import link_pb2 as pb
from roost_scheduler.api import link_messages
from roost_scheduler.core.events import Leaving, Reported
from roost_scheduler.core.outcome import Invalid, Rejected
from roost_scheduler.engine import Engine
from roost_scheduler.engine.errors import Unavailable
from roost_scheduler.engine.sessions import Session

REPORTS_PER_EVENT = 500
ORDER_BYTES_PER_MESSAGE = 2**18


class LinkService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def Link(self, messages: AsyncIterator[pb.AgentMessage]) -> AsyncIterator[pb.Orders]:
        if (first := await anext(messages, None)) is None:
            return
        if not first.HasField("hello"):
            raise Invalid("the first message must be a hello")
        async with self._engine.session(link_messages.to_hello(first.hello, self._engine.new_session())) as session:
            del first  # It can be large, and this frame lasts as long as the agent does.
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
                elif (kind := message.WhichOneof("kind")) in ("log", "finding", "content"):
                    session.answer(getattr(message, kind).request, message)
                copies, workers = message.reports.reports, message.reports.workers
                for start in range(0, max(len(copies), len(workers)), REPORTS_PER_EVENT):
                    some = slice(start, start + REPORTS_PER_EVENT)
                    reports = tuple(map(link_messages.to_report, copies[some]))
                    worker_reports = tuple(map(link_messages.to_worker_report, workers[some]))
                    await self._engine.submit(Reported(session.replica, session.number, reports, worker_reports))
        except Rejected as rejection:
            session.end(rejection)
        finally:
            session.end(Unavailable("the agent closed its side of the stream"))

    def _next_orders(self, session: Session) -> pb.Orders:
        message = pb.Orders(epoch=self._engine.store.epoch, drained=session.drained is not None)
        room = ORDER_BYTES_PER_MESSAGE
        while room > 0 and (worker_order := session.next_worker_order()):
            room -= link_messages.add_worker_order(message, worker_order)
        while room > 0 and (order := session.next_order()):
            room -= link_messages.add_order(message, order)
        session.send_rest()
        for number, question in session.take_questions().items():
            link_messages.add_question(message, number, question)
        return message
