"""How long the client waits."""

from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar

from roost.connection import Deadline, Method

T = TypeVar("T")

WAIT_SECONDS = 300
Patience: TypeAlias = float | Literal["auto"] | None


class Allowance:
    """One timeout for all the steps of a change. It runs from the first step that uses it, so not during an upload."""

    def __init__(self, timeout: Patience) -> None:
        self._timeout = timeout

    @cached_property
    def deadline(self) -> Deadline:
        return Deadline(WAIT_SECONDS if self._timeout == "auto" else self._timeout)

    @property
    def for_jobs(self) -> Deadline:
        return Deadline(None) if self._timeout == "auto" else self.deadline


def within(deadline: Deadline, method: Method[T]) -> Method[T]:
    """For a call that takes as long as an artifact is large: it has until the deadline, not the usual time."""

    def pick(stubs: Any) -> Any:
        return lambda request, **options: method(stubs)(request, **options | {"timeout": deadline.left})

    return pick
