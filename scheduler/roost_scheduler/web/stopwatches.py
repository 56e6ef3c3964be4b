"""Times placements and loads from what the core says and orders, so that the core needs no clocks of its own."""

from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.models.objects import LOADED, LOADING, Version
from roost_scheduler.core.outcome import Outcome
from roost_scheduler.core.state import State
from roost_scheduler.web.timings import SLOW, Timings

_ASKS = frozenset({"Applied", "Woken", "ScaledOut"})


class Stopwatches:
    def __init__(self) -> None:
        self.placements, self.loads = Timings(SLOW), Timings(SLOW)
        self._asked: dict[str, float] = {}
        self._ordered: dict[str, dict[int, float]] = {}  # By model, then by ticket.

    def start(self, outcome: Outcome, now: float) -> None:
        for note in outcome.notes:
            if note.reason in _ASKS and note.kind is Kind.MODEL:
                self._asked.setdefault(note.name, note.time)
        for orders in outcome.orders.values():
            for order in orders:
                if order.load:
                    name = order.definition.name
                    self._ordered.setdefault(name, {})[order.ticket] = now
                    if (asked := self._asked.pop(name, None)) is not None:
                        self.placements.add(now - asked)

    def check(self, state: State, name: str) -> None:
        """Records the model's loads that have ended well, and drops every watch that nothing will stop."""
        model = state.models.get(name)
        if name in self._asked and not (model and _lacks_copies(model.newest)):
            del self._asked[name]
        ordered = self._ordered.pop(name, None)
        if not (ordered and model):
            return
        for version in model.versions:
            for copy in version.copies:
                if (began := ordered.get(copy.ticket)) is None:
                    continue
                if copy.phase is LOADED:
                    self.loads.add(copy.since - began)
                elif copy.phase is LOADING:
                    self._ordered.setdefault(name, {})[copy.ticket] = began

    def reset(self) -> None:
        self._asked.clear()
        self._ordered.clear()


def _lacks_copies(version: Version) -> bool:
    return sum(copy.phase in (LOADED, LOADING) for copy in version.copies) < version.wanted
