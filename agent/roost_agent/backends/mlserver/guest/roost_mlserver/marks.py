"""Starts each line that a model prints or logs with its name, by which the agent sorts the server's output."""

import contextlib
import io
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TextIO

_speaker = ContextVar("speaker", default="")


@contextlib.contextmanager
def speaking(model: str) -> Iterator[None]:
    token = _speaker.set(f"[{model}] ")
    try:
        yield
    finally:
        _speaker.reset(token)


def install() -> None:
    """Call it before any log handler takes hold of the plain streams."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Whole lines, so that those of two workers do not mingle.
            stream.reconfigure(line_buffering=True, write_through=False)
    sys.stdout, sys.stderr = _Marked(sys.stdout), _Marked(sys.stderr)


class _Marked:
    _open_line: str | None = None  # The mark of the line that is not finished. Both streams lead to one pipe.

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if not text:
            return self._stream.write(text)
        mark, is_finished = _speaker.get(), text.endswith("\n")
        opening = mark if _Marked._open_line is None else "" if _Marked._open_line == mark else f"\n{mark}"
        _Marked._open_line = None if is_finished else mark
        self._stream.write(opening + text.removesuffix("\n").replace("\n", f"\n{mark}") + "\n" * is_finished)
        return len(text)
