"""How long the client waits."""

from typing import Any, Literal, TypeAlias, TypeVar

from roost.connection import Deadline, Method

T = TypeVar("T")

WAIT_SECONDS = 300
Patience: TypeAlias = float | Literal["auto"] | None


def deadline_of(timeout: Patience) -> Deadline:
    return Deadline(WAIT_SECONDS if timeout == "auto" else timeout)


def within(deadline: Deadline, method: Method[T]) -> Method[T]:
    """For a call that takes as long as an artifact is large: it has until the deadline, not the usual time."""

    def pick(stubs: Any) -> Any:
        return lambda request, **options: method(stubs)(request, **options | {"timeout": deadline.left})

    return pick
