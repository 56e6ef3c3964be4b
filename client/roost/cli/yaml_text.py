"""Plain values as YAML. It gives what `yaml.safe_dump` would, but builds no tree and judges each scalar once."""

import functools
from collections.abc import Iterator
from typing import Any

import yaml

_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()
_JUDGE: Any = yaml.SafeDumper(None)  # type: ignore[arg-type]


def dump(value: object, *, separated: bool) -> str:
    text: str = yaml.emit(_stream(value, separated), Dumper=yaml.CSafeDumper, width=-1)
    return text


def _stream(value: object, separated: bool) -> Iterator[yaml.Event]:
    yield from (yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=separated))
    yield from _events(value)
    yield from (yaml.DocumentEndEvent(), yaml.StreamEndEvent())


def _events(value: Any) -> Iterator[yaml.Event]:
    if not isinstance(value, dict | list):
        yield _scalar(value)
        return
    is_mapping = isinstance(value, dict)
    start, end = _MAPPING if is_mapping else _SEQUENCE
    yield start
    for each in value:
        yield from _events(each)
        if is_mapping:
            yield from _events(value[each])
    yield end


@functools.lru_cache(maxsize=1024, typed=True)
def _scalar(value: object) -> yaml.ScalarEvent:
    """Text that would be read as something else, such as `no` or `1.10`, gets quotes."""
    node = _JUDGE.represent_data(value)
    is_plain = node.tag == _JUDGE.resolve(yaml.ScalarNode, node.value, (True, False))
    return yaml.ScalarEvent(None, node.tag, (is_plain, isinstance(value, str)), node.value)
