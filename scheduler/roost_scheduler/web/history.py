"""The last few minutes of one model or job, in a fixed amount of memory."""

from array import array
from typing import NamedTuple

STEP_SECONDS = 5
STEPS = 120
SIZES = 64

# Gateways report once a second, so a step's mean queue is the sum of its reports over this.
_REPORTS_PER_STEP = STEP_SECONDS


class Load(NamedTuple):
    time: float
    requests: float  # In a second, as are the failures among them.
    failures: float
    queue: float


# A time, and how many copies or workers were wanted and ready from then on. Plain, since every model has some.
Size = tuple[float, int, int]


class Traffic:
    """A ring of steps, each of three sums."""

    __slots__ = ("_newest", "_sums")

    def __init__(self) -> None:
        self._sums = array("f", [0]) * (3 * STEPS)
        self._newest = 0

    def add(self, now: float, answered: int, failed: int, queue: float) -> None:
        step = int(now // STEP_SECONDS)
        for skipped in range(max(self._newest + 1, step - STEPS + 1), step + 1):
            at = 3 * (skipped % STEPS)
            self._sums[at] = self._sums[at + 1] = self._sums[at + 2] = 0
        self._newest = step
        at = 3 * (step % STEPS)
        self._sums[at] += answered
        self._sums[at + 1] += failed
        self._sums[at + 2] += queue

    def loads(self, now: float, steps: int = STEPS - 1) -> list[Load]:
        """The latest steps that are over, oldest first."""
        current = int(now // STEP_SECONDS)
        return [self._load(step) for step in range(current - steps, current)]

    def _load(self, step: int) -> Load:
        at = 3 * (step % STEPS)
        answered, failed, queue = self._sums[at : at + 3] if step <= self._newest else (0, 0, 0)
        return Load(step * STEP_SECONDS, answered / STEP_SECONDS, failed / STEP_SECONDS, queue / _REPORTS_PER_STEP)


def note_size(sizes: list[Size], now: float, wanted: int, ready: int) -> None:
    if not sizes or sizes[-1][1:] != (wanted, ready):
        sizes.append((now, wanted, ready))
        del sizes[:-SIZES]
