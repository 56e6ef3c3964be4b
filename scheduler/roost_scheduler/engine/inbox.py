"""Events that wait for the core. Applies alone bring it more work, so they alone are slowed or turned away."""

import asyncio
from collections import deque

from roost_common import limits, transport
from roost_common.words import count
from roost_scheduler.core.definitions import ModelDefinition
from roost_scheduler.core.events import Apply, Event
from roost_scheduler.core.outcome import Applied, OverLimit

# About what gRPC holds for a call that is not answered yet.
CALL_BYTES = 10_000

Reply = asyncio.Future[list[Applied]]
Letter = tuple[Event, Reply | None]


class Inbox:
    def __init__(self) -> None:
        self._pressing: deque[Letter] = deque()
        self._applies: deque[tuple[Apply, Reply | None, int]] = deque()
        self._apply_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._pressing or self._applies)

    def put(self, event: Event, reply: Reply | None) -> None:
        if not isinstance(event, Apply):
            self._pressing.append((event, reply))
            return
        if self._apply_bytes >= limits.WAITING_APPLY_BYTES:
            ahead = count(len(self._applies), "apply is", "applies are")
            raise OverLimit(f"{transport.OVERLOADED}: {ahead} waiting already. Try again shortly")
        weight = _weight(event)
        self._applies.append((event, reply, weight))
        self._apply_bytes += weight

    def take(self, *, applies: bool) -> Letter | None:
        if self._pressing:
            return self._pressing.popleft()
        while applies and self._applies:
            event, reply, weight = self._applies.popleft()
            self._apply_bytes -= weight
            # Its caller has given up, and may since have deleted what this would bring back.
            if not (reply and reply.cancelled()):
                return event, reply
        return None


def _weight(event: Apply) -> int:
    weights = (each.weight if isinstance(each, ModelDefinition) else len(each.content) for each in event.definitions)
    return CALL_BYTES + sum(weights)
