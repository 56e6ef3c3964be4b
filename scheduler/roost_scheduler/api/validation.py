"""Checks on what callers send. Each error names its field."""

import math
import re
from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import TypeVar

from google.protobuf.message import Message

from roost_common import limits
from roost_common.words import size
from roost_scheduler.api import credentials
from roost_scheduler.core.definitions import Labels
from roost_scheduler.core.outcome import Invalid

Member = TypeVar("Member", bound=IntEnum)

_TEXT = re.compile(rf"[^\x00-\x1f\x7f]{{1,{limits.LABEL_LENGTH}}}")


def name(field: str, value: str) -> str:
    if problem := limits.name_problem(value):
        raise Invalid(f"{field} {problem}")
    return value


def at_most(field: str, value: int, limit: int) -> int:
    if value > limit:
        raise Invalid(f"{field} is {value}; the limit is {limit}")
    return value


def few_enough(field: str, items: Collection[object], limit: int) -> None:
    if len(items) > limit:
        raise Invalid(f"{field} has {len(items)} entries; the limit is {limit}")


def memory(field: str, value: int) -> int:
    if value > limits.MEMORY_BYTES:
        raise Invalid(f"{field} is {size(value)}; the limit is {size(limits.MEMORY_BYTES)}")
    return value


def small_enough(field: str, message: Message, slack: int = 0) -> None:
    if (length := message.ByteSize()) > limits.DEFINITION_BYTES + slack:
        raise Invalid(f"{field} takes {size(length)}; the limit is {size(limits.DEFINITION_BYTES)}")


def words(field: str, values: Collection[str], limit: int) -> tuple[str, ...]:
    if not values:
        return ()
    few_enough(field, values, limit)
    for value in values:
        if not _TEXT.fullmatch(value):
            raise Invalid(f"{field}: {value[:40]!r} must be 1 to {limits.LABEL_LENGTH} printable characters")
    return tuple(values)


def labels(field: str, values: Mapping[str, str]) -> Labels:
    if not values:
        return ()
    words(field, values, limits.LABELS)
    words(field, [value for value in values.values() if value], limits.LABELS)
    return tuple(sorted(values.items()))


def rate(field: str, value: float) -> float:
    """A span of time or a queue level. Zero stands for the default."""
    if value and not (math.isfinite(value) and 0.001 <= value <= 10**9):
        raise Invalid(f"{field} is {value:g}; it must be from 0.001 to 1000000000, or 0 for the default")
    return value


def member(field: str, options: type[Member], value: int) -> Member:
    try:
        return options(value)
    except ValueError:
        raise Invalid(f"{field} is {value}, which is none of its values") from None


def error_text(text: str, limit: int = limits.ERROR_LENGTH) -> str:
    """What an agent says went wrong, made fit to keep and show."""
    return credentials.hide(text[:limit]) if text else ""
