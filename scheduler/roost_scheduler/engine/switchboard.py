"""The agents' sessions, and whose turn it is to be sent its orders."""

import itertools
from collections import OrderedDict

from roost_scheduler.core.outcome import Outcome
from roost_scheduler.engine.errors import Displaced, Unavailable
from roost_scheduler.engine.sessions import Session

# A message costs more than the placement that it tells of. So while the core has a backlog, few agents get their
# turn in each batch, and the others' orders gather meanwhile.
TURNS = 32
TURNS_DURING_BACKLOG = 5


class Switchboard:
    def __init__(self) -> None:
        self.sessions: dict[int, Session] = {}
        self.numbers = itertools.count(1)
        self._line: OrderedDict[Session, float] = OrderedDict()  # With the time of its oldest order.

    @property
    def oldest_unsent(self) -> float | None:
        return next(iter(self._line.values()), None)

    def deliver(self, outcome: Outcome, now: float, *, backlog: bool) -> None:
        """Hands each agent its part of a batch. One whose stream has ended meanwhile will say hello again."""
        for number, worker_orders in outcome.worker_orders.items():
            if session := self.sessions.get(number):
                session.send_worker_orders(worker_orders)
        for number, orders in outcome.orders.items():
            if session := self.sessions.get(number):
                session.add_orders(orders)
                self._line_up(session, now, hurried=number in outcome.hurried)
        for _ in range(min(len(self._line), TURNS_DURING_BACKLOG if backlog else TURNS)):
            self._line.popitem(last=False)[0].send_orders()
        for number, emptied in outcome.drained.items():
            if session := self.sessions.get(number):
                session.finish_drain(emptied)
        for number in outcome.displaced:
            if session := self.sessions.get(number):
                session.end(Displaced(f"another agent has connected as {session.replica}"))

    def hang_up(self, reason: str) -> None:
        self._line.clear()
        for session in self.sessions.values():
            session.end(Unavailable(reason))

    def _line_up(self, session: Session, now: float, *, hurried: bool) -> None:
        if hurried:
            self._line.pop(session, None)
            session.send_orders()
        else:
            self._line.setdefault(session, now)
