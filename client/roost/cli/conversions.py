"""Keeps pydantic out of commands whose flags have nothing for it to check.

Typer hands it every value but a plain flag's, and importing it takes longer than importing gRPC. A number, and a
word that is not among a flag's choices, still go to it, so every refusal is in Typer's words. Should Typer rename the
attribute that is set here, commands would only start more slowly, and tests/client/test_startup.py would say so.
"""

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
        kind, parser = param.type_descriptor.item_type, param.type_descriptor.parameter_info.parser
        param._runtime_param = _Direct(parser or (kind if issubclass(kind, str | Path) else None))
