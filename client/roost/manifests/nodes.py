"""A manifest as a tree that remembers where each value was written."""

from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(slots=True)
class Node:
    """A scalar stays the text that was typed: only the field that takes it knows whether `1.10` is a number."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    is_bare: bool = False  # A scalar without quotes or a tag.
