"""Keeps pydantic out of commands whose flags have nothing for it to check.

Typer hands it every value but a plain flag's, and importing it takes longer than importing gRPC. A value that is not
plainly right still goes to it, so every refusal is in Typer's words. Should Typer rename the attribute that is set
here, commands would only start more slowly, and tests/client/test_startup.py would say so.
"""

import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer


class _Direct:
    def __init__(self, convert: Callable[[Any], object] | None) -> None:
        self._convert = convert

    def coerce(self, value: Any, param: Any, ctx: typer.Context) -> object:
        if value is None:
            return None
        if self._convert:
            with suppress(ValueError):
                return list(map(self._convert, value)) if param.type_descriptor.is_variadic else self._convert(value)
        param._runtime_param = None
        return param.get_runtime_param().coerce(value, param=param, ctx=ctx)


def spare_validation(params: Iterable[Any]) -> None:
    for param in params:
        kind, flag = param.type_descriptor.item_type, param.type_descriptor.parameter_info
        if kind in (int, float) and flag.gt is None and flag.lt is None:
            kind = functools.partial(_number, kind, flag)
        elif not issubclass(kind, str | Path):
            kind = None
        param._runtime_param = _Direct(flag.parser or kind)


def _number(kind: Callable[[Any], float], flag: Any, value: Any) -> float:
    number = kind(value)
    if not ((flag.min is None or flag.min <= number) and (flag.max is None or number <= flag.max)):
        raise ValueError
    return number
