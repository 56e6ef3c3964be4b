"""Scales a model or an elastic job by its queue level: out at once, in only after a calm spell.

A planner belongs to one life of a model or one run of a job, and all that it has learned ends with that.
"""

from collections import deque
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

DEFAULT_TARGET = 4
CALM_SECONDS = 30
LONGEST_CALM = 3600
# Out above 110% of the target, and in only to a count that stays under 80% of it. Between the two nothing moves.
OUT_ABOVE = 1.1
IN_BELOW = 0.8


class Policy(NamedTuple):
    least: int
    most: int
    target: float
    calm: float = CALM_SECONDS


class Decision(NamedTuple):
    to: int
    why: str


@dataclass(slots=True, eq=False)
class Planner:
    changed_at: float
    # Each level is higher than all that came after it, so the first that is recent enough is the recent peak.
    peaks: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=2 * LONGEST_CALM))
    scaled_in: bool = False
    caution: int = 1  # Rises when scaling in had to be undone, so that a load which needs the copy keeps it.

    def observe(self, now: float, queue: float, current: int, policy: Policy) -> Decision | None:
        while self.peaks and self.peaks[-1][1] <= queue:
            self.peaks.pop()
        self.peaks.append((now, queue))
        self._expire(now, policy)
        if current >= policy.most or queue <= OUT_ABOVE * policy.target * current:
            return None
        if self.scaled_in and now - self.changed_at < self.calm(policy):
            self.caution = min(4 * self.caution, LONGEST_CALM)
        self.changed_at, self.scaled_in = now, False
        count = min(policy.most, ceil(queue / policy.target))
        return Decision(count, f"{current} -> {count}: the queue is {queue:.1f}, against {policy.target:g} for each")

    def review(self, now: float, watched_since: float, current: int, policy: Policy) -> Decision | None:
        """Call it only while every report is coming in, as they have since `watched_since`."""
        calm = self.calm(policy)
        if now < max(self.changed_at, watched_since) + calm:
            return None
        self._expire(now, policy)
        peak = self.peaks[0][1] if self.peaks else 0
        count = max(policy.least, 1, ceil(peak / (IN_BELOW * policy.target)))
        if count >= current:
            return None
        if now - self.changed_at > 2 * LONGEST_CALM:
            self.caution = 1
        self.changed_at, self.scaled_in = now, True
        why = f"the queue was at most {peak:.1f} for {calm:g} s, against {policy.target:g} for each"
        return Decision(count, f"{current} -> {count}: {why}")

    def calm(self, policy: Policy) -> float:
        return min(LONGEST_CALM, policy.calm * self.caution)

    def _expire(self, now: float, policy: Policy) -> None:
        while self.peaks and self.peaks[0][0] < now - self.calm(policy):
            self.peaks.popleft()
