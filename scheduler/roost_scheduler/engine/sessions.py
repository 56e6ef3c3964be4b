"""One agent's stream, and the orders that wait to be sent on it."""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Iterable

from roost_proto import link_pb2
from roost_scheduler.core.definitions import ReplicaId
from roost_scheduler.core.outcome import Order, WorkerOrder

Question = link_pb2.LogRequest | link_pb2.Inspection | link_pb2.ContentRequest


class Session:
    """It keeps only the newest order for each copy, so an agent that does not read costs bounded memory."""

    def __init__(self, number: int, replica: ReplicaId) -> None:
        self.number, self.replica = number, replica
        self.drained: bool | None = None
        self._orders: OrderedDict[tuple[str, int], Order] = OrderedDict()
        self._worker_orders: OrderedDict[int, WorkerOrder] = OrderedDict()
        self._questions: dict[int, Question | None] = {}  # Not sent yet. None calls one off.
        self._answers: dict[int, asyncio.Future[link_pb2.AgentMessage]] = {}
        self._question_numbers = itertools.count(1)
        self._news = asyncio.Event()
        self._drain_over = asyncio.Event()
        self._end: Exception | None = None

    def add_orders(self, orders: Iterable[Order]) -> None:
        for order in orders:
            key = (order.definition.name, order.version)
            self._orders[key] = order
            self._orders.move_to_end(key)

    def send_orders(self) -> None:
        self._news.set()

    def send_worker_orders(self, orders: Iterable[WorkerOrder]) -> None:
        self._worker_orders.update((order.worker, order) for order in orders)
        self._news.set()

    async def ask(self, question: Question) -> link_pb2.AgentMessage:
        if self._end:
            raise self._end
        number = question.request = next(self._question_numbers)
        self._questions[number] = question
        answer = self._answers[number] = asyncio.Future[link_pb2.AgentMessage]()
        self._news.set()
        try:
            return await answer
        finally:
            del self._answers[number]
            if answer.cancelled() and self._questions.pop(number, None) is None:
                self._questions[number] = None
                self._news.set()

    def answer(self, number: int, data: link_pb2.AgentMessage) -> None:
        if (answer := self._answers.get(number)) and not answer.done():
            answer.set_result(data)

    def begin_drain(self) -> None:
        self._drain_over.clear()

    def finish_drain(self, emptied: bool) -> None:
        self.drained = emptied
        self._drain_over.set()
        self._news.set()

    def end(self, error: Exception) -> None:
        self._end = self._end or error
        self._orders.clear()
        self._worker_orders.clear()
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(self._end)
        self._drain_over.set()
        self._news.set()

    async def news(self) -> None:
        """Returns once there is something to send, and raises once the session has ended."""
        await self._news.wait()
        self._news.clear()
        if self._end:
            raise self._end

    def send_rest(self) -> None:
        """For orders that the last message had no room for."""
        if self._orders or self._worker_orders:
            self._news.set()

    def next_order(self) -> Order | None:
        return self._orders.popitem(last=False)[1] if self._orders else None

    def next_worker_order(self) -> WorkerOrder | None:
        return self._worker_orders.popitem(last=False)[1] if self._worker_orders else None

    def take_questions(self) -> dict[int, Question | None]:
        questions, self._questions = self._questions, {}
        return questions

    async def drain_outcome(self) -> bool:
        await self._drain_over.wait()
        return bool(self.drained)
