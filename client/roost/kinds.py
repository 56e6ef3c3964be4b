"""The kinds of object that Roost serves."""

from enum import StrEnum
from typing import Self

from roost.errors import InvalidRequest, quoted, suggestion


class Kind(StrEnum):
    """The members have the names that roost.v1.Kind gives them, and the values of roost.v1.Object's fields."""

    MODEL = "model"
    SERVER = "server"
    EXPERIMENT = "experiment"
    JOB = "job"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Takes the singular or the plural, in any case."""
        try:
            return cls(text.lower().removesuffix("s"))
        except ValueError:
            hint = suggestion(text, map(str, cls)) or f"; the kinds are {', '.join(cls)}"
            raise InvalidRequest(f"unknown kind {quoted(text)}{hint}") from None
