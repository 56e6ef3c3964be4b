"""`$(NAME)` in a job's variables and command, by Kubernetes' rule."""

import re
from collections.abc import Mapping

from roost_common.limits import DEFINITION_BYTES
from roost_common.words import size

_REFERENCE = re.compile(r"\$\$|\$\((?P<name>[^)]{0,256})\)")


class Expansion:
    """`$(NAME)` is that variable if there is one, and else stays. `$$` is one `$`."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._inserted = 0

    def of(self, text: str) -> str:
        """Raises ValueError once all the texts together have grown too much: each could double the one before."""
        return _REFERENCE.sub(self._replacement, text)

    def _replacement(self, found: re.Match[str]) -> str:
        text = "$" if found[0] == "$$" else self._variables.get(found["name"], found[0])
        self._inserted += len(text)
        if self._inserted > DEFINITION_BYTES:
            raise ValueError(f"expands past the limit of {size(DEFINITION_BYTES)}")
        return text
