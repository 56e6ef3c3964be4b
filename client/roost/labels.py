"""Label selectors, written as for Kubernetes."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from roost.errors import InvalidRequest, quoted

_KEY, _VALUE = r"[^\s!=,()]+", r"[^\s!=,()]*"
_FORMS = re.compile(
    rf"""\s*(?:
        (?P<key>{_KEY})
        (?: \s*(?P<operator>==?|!=)\s*(?P<value>{_VALUE}) | \s+(?P<word>in|notin)\s*\((?P<values>[^!=()]+)\) )?
        | !\s*(?P<absent>{_KEY})
    )\s*(?:,(?!\s*\Z)|\Z)""",
    re.VERBOSE,
)


class _Term(NamedTuple):
    key: str
    values: frozenset[str] | None  # None is any.
    is_negated: bool

    def holds(self, labels: Mapping[str, str]) -> bool:
        return (self.key in labels and (self.values is None or labels[self.key] in self.values)) != self.is_negated


class Selector:
    def __init__(self, text: str) -> None:
        self._terms: list[_Term] = []
        position = 0
        while position < len(text) or not self._terms:
            if not (match := _FORMS.match(text, position)):
                forms = "KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B) or KEY notin (A,B), with commas between"
                raise InvalidRequest(f"{quoted(text)} is not a label selector: write {forms}")
            self._terms.append(_term(match))
            position = match.end()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(term.holds(labels) for term in self._terms)


def _term(match: re.Match[str]) -> _Term:
    if match["operator"]:
        return _Term(match["key"], frozenset([match["value"]]), match["operator"] == "!=")
    if match["word"]:
        return _Term(match["key"], frozenset(map(str.strip, match["values"].split(","))), match["word"] == "notin")
    return _Term(match["key"] or match["absent"], None, bool(match["absent"]))
