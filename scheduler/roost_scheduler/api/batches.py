"""Cuts a long answer into messages that are quick to build and safe to send."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from google.protobuf.message import Message

ITEMS = 200
BYTES = 2**20

Item = TypeVar("Item", bound=Message)


def batched(items: Iterable[Item]) -> Iterator[list[Item]]:
    """There is always at least one batch."""
    batch: list[Item] = []
    size = 0
    for item in items:
        if len(batch) == ITEMS or size > BYTES:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += item.ByteSize()
    yield batch
