"""The types of a manifest's fields. Each is a function from a field to its value, and a schema is built from them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from roost.errors import ManifestError, quoted, suggestion
from roost.manifests.nodes import Node, Place
from roost.manifests.slips import remedy
from roost_common import limits, words
from roost_common.quantities import parse_quantity

T = TypeVar("T")
Values: TypeAlias = dict[str, Any]
UINT32_MAX = 2**32 - 1

_WHOLE = re.compile(r"(?P<sign>[-+]?)(?P<digits>[0-9]{1,20})(\.0*)?")
_DECIMAL = re.compile(r"\+?([0-9]{1,20}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True, slots=True)
class Source:
    file: str
    folder: Path  # What a relative path starts from.
    warnings: dict[str, list[Place]]  # Where each applies.


@dataclass(slots=True)
class Field:
    node: Node
    path: str
    source: Source

    @property
    def place(self) -> Place:
        return Place(self.source.file, self.node.line)

    def child(self, key: str, node: Node) -> "Field":
        return Field(node, f"{self.path}.{key}" if self.path else key, self.source)

    def at(self, key: str) -> "Field":
        """The field of that name in this mapping. One that is absent is null, and has the mapping's line."""
        return self.child(key, entries(self).get(key) or Node(None, self.node.line))

    def error(self, problem: str) -> ManifestError:
        return ManifestError(f"{self.place}: {self.path[:200] or 'the document'} {problem}")

    def expected(self, what: str) -> ManifestError:
        value = self.node.value
        shapes: dict[type, str] = {list: "a list", dict: "a mapping"}
        found = quoted(value) + remedy(value) if isinstance(value, str) else shapes.get(type(value), "empty")
        return self.error(f"must be {what}, not {found}")

    def warn(self, remark: str) -> None:
        self.source.warnings.setdefault(f"{self.path} {remark}", []).append(self.place)


FieldType: TypeAlias = Callable[[Field], T]


def text(field: Field) -> str:
    if not isinstance(field.node.value, str):
        raise field.expected("text")
    return field.node.value


def name(field: Field) -> str:
    if problem := limits.name_problem(value := text(field)):
        raise field.error(problem)
    return value


def flag(field: Field) -> bool:
    value = field.node.value
    if not isinstance(value, str) or value.lower() not in _TRUTH:
        raise field.expected("true or false")
    return _TRUTH[value.lower()]


def whole(most: int = UINT32_MAX, *, least: int = 0) -> FieldType[int]:
    def read(field: Field) -> int:
        match = _WHOLE.fullmatch(field.node.value) if isinstance(field.node.value, str) else None
        if not match or not least <= (number := int(match["sign"] + match["digits"])) <= most:
            raise field.expected(f"a whole number from {least} to {most}")
        if abs(number) > 7 and match["digits"].startswith("0"):
            raise field.error(f"{match[0]!r} is octal to some YAML readers: write it without the leading zero")
        return number

    return read


def seconds(field: Field) -> float:
    if not isinstance(field.node.value, str) or not _DECIMAL.fullmatch(field.node.value):
        raise field.expected("a number of seconds")
    return float(field.node.value)


def positive(most: int) -> FieldType[float]:
    def read(field: Field) -> float:
        typed = field.node.value
        if not (isinstance(typed, str) and _DECIMAL.fullmatch(typed) and 0 < float(typed) <= most):
            raise field.expected(f"a number above 0, and at most {most}")
        return float(typed)

    return read


def one_of(*choices: str) -> FieldType[str]:
    def read(field: Field) -> str:
        if field.node.value not in choices:
            raise field.expected(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return text(field)

    return read


def memory(field: Field) -> int:
    if not isinstance(typed := field.node.value, str):
        raise field.expected("a quantity such as 500Mi")
    try:
        amount = parse_quantity(typed)
    except ValueError as error:
        raise field.error(str(error)) from None
    if amount > limits.MEMORY_BYTES:
        raise field.error(f"{quoted(typed)} is past the limit of {words.size(limits.MEMORY_BYTES)}")
    if typed.endswith("m"):
        field.warn("ends in m, which means thousandths of a byte: for megabytes write M or Mi")
    return amount


def entries(field: Field, most: int | None = None) -> dict[str, Node]:
    if not isinstance(field.node.value, dict):
        raise field.expected("a mapping")
    if most is not None and len(field.node.value) > most:
        raise field.error(f"has {len(field.node.value)} entries; the limit is {most}")
    return field.node.value


def list_of(item: FieldType[T], most: int | None = None) -> FieldType[list[T]]:
    def read(field: Field) -> list[T]:
        if not isinstance(nodes := field.node.value, list):
            raise field.expected("a list")
        if most is not None and len(nodes) > most:
            raise field.error(f"has {len(nodes)} entries; the limit is {most}")
        return [item(Field(node, f"{field.path}[{index}]", field.source)) for index, node in enumerate(nodes)]

    return read


def record(types: Mapping[str, FieldType[Any]], required: tuple[str, ...] = ()) -> FieldType[Values]:
    """A mapping with known keys. Its value leaves out the fields that are absent, null or read as None."""

    def read(field: Field) -> Values:
        values = {}
        for key, node in entries(field).items():
            if key not in types:
                hint = suggestion(key, types) or f"; here it takes {', '.join(types)}"
                raise field.child(key, node).error(f"is not a field that Roost serves{hint}")
            if node.value is not None and (value := types[key](field.child(key, node))) is not None:
                values[key] = value
        for key in required:
            if key not in values:
                raise field.child(key, field.node).error("is required")
        return values

    return read


def switch(types: Mapping[str, FieldType[Any]]) -> FieldType[Values | None]:
    """A feature's settings. `true` or `{}` turns it on with its defaults."""
    settings = record(types)

    def read(field: Field) -> Values | None:
        if isinstance(field.node.value, str):
            return {} if flag(field) else None
        return settings(field)

    return read


def bookkeeping(field: Field) -> None:
    """Something that a cluster wrote, not a user, such as `status`."""


def no_effect(why: str, read: FieldType[Any] = bookkeeping) -> FieldType[Any]:
    """A field that Roost can do without. It is named in a warning."""

    def warn(field: Field) -> Any:
        field.warn(f"has no effect: {why}")
        return read(field)

    return warn


def must_be_off(why: str) -> FieldType[None]:
    """A switch that would change the result, and that Roost cannot honour."""

    def read(field: Field) -> None:
        if flag(field):
            raise field.error(f"is not supported: {why}")

    return read


def refused(why: str) -> FieldType[None]:
    """A field that would change the result, and that Roost cannot honour. Empty, it changes nothing."""

    def read(field: Field) -> None:
        if field.node.value:
            raise field.error(f"is not supported: {why}")

    return read
