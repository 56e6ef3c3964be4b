"""When the next batch runs. A lone caller hardly ever waits, and a crowd shares its commits.

gRPC hands over one call at a time, so a crowd looks like one quick caller until a batch lingers. Each time that
lingering brings no company, twice as many batches go without.
"""

import asyncio
import time
from collections.abc import Callable

# A batch waits this long for company, and again each time that some has come, up to the second figure.
LINGER_SECONDS = 0.002
MOST_LINGERS = 6
CROWD = 3
# A call takes several turns of the loop. With a batch in every turn, each would wait for that many. So batches of
# a backlog are some short pauses apart, the first of which go on sending what the last batch decided.
BREATHS, BREATH_SECONDS = 3, 0.001
QUIET_SECONDS = 0.01
# After a quiet spell: enough for a request, and the reports of its agent and gateway.
FIRST_PROMPT_BATCHES = 4
MOST_PROMPT_BATCHES = 64


class Pace:
    def __init__(self, run_batch: Callable[[], None]) -> None:
        self._run_batch, self._loop = run_batch, asyncio.get_running_loop()
        self._is_scheduled = self._has_company = False
        self._prompt_batches = 0  # How many are yet to run without lingering.
        self._setback = 0  # How many that was, when lingering last brought no company.
        self._quiet_from = 0.0

    def ask_for_batch(self) -> None:
        if self._is_scheduled:
            self._has_company = True
            return
        if time.monotonic() > self._quiet_from:
            self._prompt_batches, self._setback = FIRST_PROMPT_BATCHES, 0
        self._schedule(0 if self._prompt_batches else MOST_LINGERS)

    def batch_ended(self, events: int, *, has_more: bool) -> None:
        self._quiet_from = time.monotonic() + QUIET_SECONDS
        if events >= CROWD:
            self._prompt_batches = self._setback = 0
        elif self._prompt_batches:
            self._prompt_batches -= 1
        else:
            self._prompt_batches, self._setback = self._setback, min(2 * self._setback + 1, MOST_PROMPT_BATCHES)
        if has_more and not self._is_scheduled:
            self._is_scheduled = True
            self._breathe(BREATHS)

    def _breathe(self, breaths: int) -> None:
        if breaths:
            self._loop.call_later(BREATH_SECONDS, self._breathe, breaths - 1)
        else:
            self._on_time(lingers=0)

    def _schedule(self, lingers: int) -> None:
        self._is_scheduled, self._has_company = True, False
        self._loop.call_later(LINGER_SECONDS if lingers else 0, self._on_time, lingers - 1)

    def _on_time(self, lingers: int) -> None:
        if lingers > 0 and self._has_company:
            self._schedule(lingers)
        else:
            self._is_scheduled = False
            self._run_batch()
