"""Answers the scheduler's questions: what a URI holds, a part of some content, and the logs of models and servers."""

import asyncio
from collections.abc import Awaitable, Callable

from roost_agent import wire
from roost_agent.backends.interface import Backend
from roost_agent.holdings import reason_for
from roost_proto import link_pb2

_LOG_BYTES = 256 * 2**10
_LOOK_AGAIN_SECONDS = 0.1


class Questions:
    def __init__(self, backend: Backend, notify: Callable[[], None]) -> None:
        self._backend = backend
        self._notify = notify
        self._open: dict[int, asyncio.Future[link_pb2.AgentMessage]] = {}
        self._answers: list[link_pb2.AgentMessage] = []

    def fill_hello(self, hello: link_pb2.Hello) -> None:
        hello.knows_content = True
        self._forget_all()

    def set_connected(self, connected: bool) -> None:
        if not connected:
            self._forget_all()

    def obey(self, orders: link_pb2.Orders) -> None:
        for inspection in orders.inspections:
            self._begin(inspection.request, self._inspect(inspection))
        for wish in orders.content_requests:
            self._begin(wish.request, self._read_content(wish))
        for request in orders.log_requests:
            if not request.worker:
                self._begin(request.request, self._read_log(request))
        for number in orders.log_cancellations:
            if answering := self._open.pop(number, None):
                answering.cancel()

    def take_messages(self) -> list[link_pb2.AgentMessage]:
        answers, self._answers = self._answers, []
        return answers

    def _begin(self, number: int, answer: Awaitable[link_pb2.AgentMessage]) -> None:
        def finish(answering: asyncio.Future[link_pb2.AgentMessage]) -> None:
            if self._open.get(number) is answering and not answering.cancelled():
                self._answers.append(self._open.pop(number).result())
                self._notify()

        self._open[number] = asyncio.ensure_future(answer)
        self._open[number].add_done_callback(finish)

    def _forget_all(self) -> None:
        """A request's number means nothing on another stream."""
        for answering in self._open.values():
            answering.cancel()
        self._open, self._answers = {}, []

    async def _inspect(self, inspection: link_pb2.Inspection) -> link_pb2.AgentMessage:
        finding = link_pb2.Finding(request=inspection.request)
        try:
            found = await self._backend.inspect(inspection.name, inspection.spec, wire.read_content(inspection.known))
        except Exception as error:
            finding.error = wire.text(reason_for(error))
        else:
            finding.MergeFrom(link_pb2.Finding(content=wire.content_message(found)))
        return link_pb2.AgentMessage(finding=finding)

    async def _read_content(self, wish: link_pb2.ContentRequest) -> link_pb2.AgentMessage:
        part = await self._backend.read_content(wish.fingerprint, wish.offset)
        data, end = part or (b"", False)
        content = link_pb2.ContentData(request=wish.request, data=data, end=end, missing=part is None)
        return link_pb2.AgentMessage(content=content)

    async def _read_log(self, request: link_pb2.LogRequest) -> link_pb2.AgentMessage:
        while True:
            data, offset = self._backend.journal.read(request.model, request.offset, _LOG_BYTES)
            if data or not request.follow:
                end = not request.follow and len(data) < _LOG_BYTES
                log = link_pb2.LogData(request=request.request, data=data, next_offset=offset, end=end)
                return link_pb2.AgentMessage(log=log)
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
