"""The fields that say what a model or a worker needs of a replica, and how it is scaled."""

import math
import re
from fractions import Fraction

from roost.errors import quoted
from roost.manifests import fields
from roost.manifests.fields import Field
from roost_common import limits

_MOST_CPUS = limits.MILLICPUS // 1000
_CPUS = re.compile(r"\+?(?P<number>([0-9]{1,12}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][-+]?[0-9]{1,2})?)(?P<milli>m?)")
_LABEL_NAME = re.compile(r"[^\s=]+")
_KUBERNETES_KEYS = ("matchLabels", "matchExpressions")

gpus = fields.whole(limits.GPUS)
priority = fields.whole(2**31 - 1, least=-(2**31))
target_queue = fields.positive(1_000_000)


def millicpus(field: Field) -> int:
    match = _CPUS.fullmatch(field.node.value) if isinstance(field.node.value, str) else None
    if not match or (cpus := Fraction(match["number"]) / (1000 if match["milli"] else 1)) > _MOST_CPUS:
        raise field.expected(f"a number of CPUs from 0 to {_MOST_CPUS}, such as 2, 0.5 or 500m")
    return math.ceil(cpus * 1000)


def label_name(field: Field) -> str:
    return _checked_name(fields.text(field), field)


def labels(field: Field) -> dict[str, str]:
    """What a replica's labels must include."""
    if not isinstance(field.node.value, dict):
        raise field.expected("a mapping of labels, such as {zone: a}")
    entries = fields.entries(field, limits.LABELS)
    return {_checked_name(key, field): _label_value(field.child(key, node)) for key, node in entries.items()}


_KUBERNETES_SELECTOR = fields.record(
    {"matchLabels": labels, "matchExpressions": fields.refused("a selector takes exact labels only")}
)


def selector(field: Field) -> dict[str, str]:
    if isinstance(entries := field.node.value, dict) and any(key in entries for key in _KUBERNETES_KEYS):
        return dict(_KUBERNETES_SELECTOR(field).get("matchLabels", {}))
    return labels(field)


def _checked_name(name: str, field: Field) -> str:
    if not (_LABEL_NAME.fullmatch(name) and _is_label_text(name)) or name in _KUBERNETES_KEYS:
        raise field.error(f"has {quoted(name)}, which cannot name a label: write a word such as zone")
    return name


def _label_value(field: Field) -> str:
    if not _is_label_text(value := fields.text(field)):
        raise field.expected(f"at most {limits.LABEL_LENGTH} printable characters")
    return value


def _is_label_text(text: str) -> bool:
    return text.isprintable() and len(text) <= limits.LABEL_LENGTH
