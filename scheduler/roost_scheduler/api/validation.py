"""Checks on what callers send. Each error names its field."""

import re
from collections.abc import Collection, Mapping

from google.protobuf.message import Message

from roost_common import limits
from roost_common.words import size
from roost_scheduler.core.outcome import Invalid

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


def small_enough(field: str, message: Message) -> None:
    if (length := message.ByteSize()) > limits.DEFINITION_BYTES:
        raise Invalid(f"{field} takes {size(length)}; the limit is {size(limits.DEFINITION_BYTES)}")


def words(field: str, values: Collection[str], limit: int) -> tuple[str, ...]:
    few_enough(field, values, limit)
    for value in values:
        if not _TEXT.fullmatch(value):
            raise Invalid(f"{field}: {value[:40]!r} must be 1 to {limits.LABEL_LENGTH} printable characters")
    return tuple(values)


def labels(field: str, values: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    words(field, values, limits.LABELS)
    words(field, [value for value in values.values() if value], limits.LABELS)
    return frozenset(values.items())
