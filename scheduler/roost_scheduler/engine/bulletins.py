"""Tells subscribers of changes to models. A state that is passing is told only if it lasts."""

from collections import OrderedDict
from collections.abc import Mapping

from roost_scheduler.core.models.status import is_passing
from roost_scheduler.core.state import State
from roost_scheduler.engine.feeds import Feed

# How long an agent has to end such a state. For a quick load or unload, that saves one message of two.
LASTING_SECONDS = 0.2


class Bulletins(Feed[int]):
    def __init__(self) -> None:
        super().__init__()
        self._held: OrderedDict[str, float] = OrderedDict()  # Since when.

    @property
    def next_due(self) -> float | None:
        return next(iter(self._held.values())) + LASTING_SECONDS if self._held else None

    def tell(self, state: State, changes: Mapping[str, int], orders_sent_until: float) -> None:
        if not self._subscriptions:
            self._held.clear()
            return
        news = {}
        for name, number in changes.items():
            if (model := state.models.get(name)) and is_passing(state, model):
                self._held.setdefault(name, state.now)
            else:
                self._held.pop(name, None)
                news[name] = number
        while (due := self.next_due) is not None and due <= orders_sent_until:
            name, _ = self._held.popitem(last=False)
            news[name] = state.models[name].number
        self.publish(news, len(state.models))

    def end_all(self, reason: str) -> None:
        self._held.clear()
        super().end_all(reason)
