"""YAML or JSON into nodes, within the limits.

The tree is built from libyaml's events. A loader would recurse without bound, let a repeated key win in silence,
and turn `no` and `010` into values that nobody typed.
"""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import yaml

from roost.errors import ManifestError, quoted
from roost.manifests.nodes import Node, Place
from roost.manifests.slips import remedy
from roost_common import limits
from roost_common.words import size

# A value counts as at least this many bytes, so the limit on size also bounds the time and memory of tiny values.
_LEAST_VALUE_BYTES = 16
_TOO_DEEP = f"is nested deeper than the limit of {limits.MANIFEST_DEPTH} levels"
_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_TAGS = frozenset(
    [None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq"))]
)
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"')
_ESCAPE = re.compile(rb"\\\\|(?P<surrogates>\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)


def parse(data: bytes, file: str) -> Iterator[Node]:
    """Each document in `data`."""
    if len(data) > limits.MANIFEST_BYTES:
        raise ManifestError(f"{file}: is larger than {size(limits.MANIFEST_BYTES)}, the limit for a manifest")
    if _JSON_START.match(data):
        data = _ESCAPE.sub(_join_surrogates, data)
    try:
        yield from _Composer(data, file).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, file) from None
    except yaml.reader.ReaderError as error:
        place = Place(file, data.count(b"\n", 0, error.position) + 1)
        raise ManifestError(f"{place}: is not UTF-8 text: {error.reason}") from None


def _join_surrogates(escape: re.Match[bytes]) -> bytes:
    """JSON spells a character past U+FFFF as two escapes, which YAML does not take."""
    return b"\\U%08x" % ord(json.loads(b'"%s"' % escape[0])) if escape["surrogates"] else escape[0]


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, file: str) -> ManifestError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):  # libyaml looks ahead, and may meet its own limit before ours.
        return ManifestError(f"{Place(file, line)}: {_TOO_DEEP}")
    message = f"{Place(file, line)}: is not valid YAML or JSON: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 != line:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    # A line that is not understood runs on into the next, and the error is found there.
    suspects = reversed(list(islice(io.BytesIO(data), max(line - 2, 0), line)))
    return ManifestError(message + remedy(*(each.decode(errors="replace") for each in suspects)))


class _Anchor(NamedTuple):
    node: Node
    size: int
    height: int


class _Composer:
    def __init__(self, data: bytes, file: str) -> None:
        self._next_event: Any = yaml.CSafeLoader(data).get_event
        self._file = file
        self._anchors: dict[str, _Anchor] = {}
        self._size = 0  # Of everything so far, with aliases written out.
        self._deepest = 0  # Within the value being read.

    def documents(self) -> Iterator[Node]:
        while (event := self._next_event()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                yield self._node(self._next_event(), depth=1)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor), line, depth)
        is_bare = type(event) is yaml.ScalarEvent and event.implicit[0]
        if event.anchor is None:
            return Node(self._value(event, line, depth), line, is_bare)
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        node = Node(self._value(event, line, depth), line, is_bare)
        self._anchors[event.anchor] = _Anchor(node, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _alias(self, name: str, line: int, depth: int) -> Node:
        if (anchor := self._anchors.get(name)) is None:
            raise self._error(line, f"the alias {quoted('*' + name)} names no anchor that is complete before it")
        self._count(anchor.size, depth + anchor.height, line, "aliases expand the manifest")
        return Node(anchor.node.value, line, anchor.node.is_bare)

    def _value(self, event: Any, line: int, depth: int) -> str | list[Node] | dict[str, Node] | None:
        if event.tag not in _TAGS:
            raise self._error(line, f"the YAML tag {quoted(event.tag)} is not supported")
        if type(event) is yaml.ScalarEvent:
            text: str = event.value
            self._count(max(len(text), _LEAST_VALUE_BYTES), depth, line)
            is_bare = event.implicit[0] or event.tag == "tag:yaml.org,2002:null"
            return None if is_bare and text in _NULLS else text
        self._count(_LEAST_VALUE_BYTES, depth, line)
        return self._mapping(depth + 1) if type(event) is yaml.MappingStartEvent else self._sequence(depth + 1)

    def _sequence(self, depth: int) -> list[Node]:
        items = []
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            items.append(self._node(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._node(event, depth)
            name = event.value if type(event) is yaml.ScalarEvent else key.value
            if not isinstance(name, str):
                raise self._error(key.line, "a key must be text; is this a template that was not filled in?")
            if key.is_bare and name.startswith(("\xa0", "//")):
                raise self._error(key.line, f"{quoted(name)} is not a key{remedy(name)}")
            if name == "<<" and type(event) is yaml.ScalarEvent and not event.style:
                merged |= self._merged(self._node(self._next_event(), depth))
                continue
            if name in entries:
                hint = "; put a line of --- between documents" if name in ("apiVersion", "kind") else ""
                raise self._error(key.line, f"{quoted(name)} is given twice, first on line {entries[name].line}{hint}")
            entries[name] = value = self._node(self._next_event(), depth)
            value.line = key.line
        return merged | entries

    def _merged(self, node: Node) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for source in reversed(node.value) if isinstance(node.value, list) else [node]:
            if not isinstance(source.value, dict):
                raise self._error(node.line, "<< takes a mapping, or a list of mappings")
            entries |= source.value
        return entries

    def _count(self, amount: int, depth: int, line: int, cause: str = "too many values take the manifest") -> None:
        self._size += amount
        if self._size > limits.MANIFEST_BYTES:
            raise self._error(line, f"{cause} past its limit of {size(limits.MANIFEST_BYTES)}")
        if depth > self._deepest:
            if depth > limits.MANIFEST_DEPTH:
                raise self._error(line, _TOO_DEEP)
            self._deepest = depth

    def _error(self, line: int, problem: str) -> ManifestError:
        return ManifestError(f"{Place(self._file, line)}: {problem}")
