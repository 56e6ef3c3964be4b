"""The Lua filter, as one program."""

import json
from collections.abc import Mapping
from importlib import resources

from roost_scheduler.routing import layout

# Each may use what those before it declare.
_PARTS = ("wire", "json", "refusals", "callers", "routes", "ledger", "scheduler", "rest", "grpc", "openai", "filter")


def script(settings: Mapping[str, str | bool]) -> str:
    """`settings`, and the names in `layout`, become the program's constants."""
    constants = {name: value for name, value in vars(layout).items() if name.isupper()} | dict(settings)
    # Lua quotes a program's first line in its errors, so the token must not be there.
    lines = ["-- Roost's filter"]
    lines += (f"local {name} = {json.dumps(value, ensure_ascii=False)}" for name, value in constants.items())
    lines += (resources.files(__package__).joinpath(f"{part}.lua").read_text() for part in _PARTS)
    return "\n".join(lines)
