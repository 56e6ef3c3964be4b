"""What the commands print. Text from a manifest or from the cluster can neither move the cursor nor add a line."""

import functools
import os
import shutil
import signal
import sys
from collections.abc import Collection, Iterable, Sequence

import typer

from roost_common.errors import RoostError

_GAP = "   "
_COLOURS = {
    **dict.fromkeys(["ModelAvailable", "Available", "Ready", "Active", "Running", "Succeeded", "yes"], "green"),
    **dict.fromkeys(
        ["ScheduleFailed", "Degraded", "Waiting", "Cordoned", "Draining", "Restarting", "Warning"], "yellow"
    ),
    **dict.fromkeys(["ModelFailed", "LoadFailed", "UnloadFailed", "NoReplicas", "Failed", "no"], "red"),
}


def plain(text: str) -> str:
    """One line, with control characters spelt out."""
    if text.isprintable():
        return text
    return _spelt_out(" ".join(text.split()))


def _spelt_out(text: str) -> str:
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in text)


def relay(lines: Iterable[str]) -> None:
    """Another program's lines. Unlike `say`, it keeps their spaces and tabs."""
    _write(line if line.isprintable() else _spelt_out(line) for line in lines)


def say(*lines: str) -> None:
    _write(map(plain, lines))


def complain(level: str, message: str) -> None:
    typer.echo(f"{level}: {plain(message)}", err=True)


def show_json(value: object, *, indented: bool) -> None:
    import json

    import msgspec

    text = json.dumps(value)  # It escapes all but printable ASCII, but would indent several times more slowly.
    _write([msgspec.json.format(text) if indented else text])


def show_yaml(value: object, *, separated: bool = False) -> None:
    from roost.cli import yaml_text

    _write([yaml_text.dump(value, separated=separated).removesuffix("\n")])


def _write(lines: Iterable[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    try:
        # A buffer of its own: sys.stdout would keep what it could not write, and fail again at exit.
        with open(sys.stdout.fileno(), "w", errors="backslashreplace", closefd=False) as stdout:
            stdout.write(text)
    except BrokenPipeError:
        raise typer.Exit(128 + signal.SIGPIPE) from None
    except OSError as error:
        raise RoostError(f"cannot write the output: {error.strerror}") from None


def _coloured(state: str) -> str:
    if state in _COLOURS and _wants_colour():
        return typer.style(state, fg=_COLOURS[state])
    return state


@functools.cache
def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def screen_width() -> int:
    """A file or a pipe has no edge."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    from rich.cells import set_cell_size

    return set_cell_size(text, width - 1) + "…"


class Table:
    """Aligned columns. Rows may come in several lots; the columns only widen."""

    def __init__(self, *headings: str, optional: Collection[str] = (), room: int = sys.maxsize) -> None:
        """An optional column is left out if the first lot has only `-` in it. No cell is cut unless `room` is given."""
        self._headings, self._optional, self._room = headings, optional, room
        self._widths: dict[int, int] = {}  # Of the columns that are shown.

    def show(self, rows: Iterable[Sequence[object]]) -> None:
        lines: list[Sequence[str]] = [[plain(str(cell)) for cell in row] for row in rows]
        if not self._widths:
            for column, heading in enumerate(self._headings):
                if heading not in self._optional or any(line[column] != "-" for line in lines):
                    self._widths[column] = 0
            lines.insert(0, self._headings)
        columns, room = [], self._room
        for column, width in self._widths.items():
            cells = [line[column] for line in lines]
            self._widths[column] = width = max([width, *map(_width, cells)])
            if width <= room:
                columns.append(self._aligned(column, cells, width))
            elif room > 0:
                columns.append([cut(cell, room) for cell in cells])
            room -= width + len(_GAP)
        _write(_GAP.join(cells).rstrip() for cells in zip(*columns, strict=True))

    def _aligned(self, column: int, cells: list[str], width: int) -> list[str]:
        style = _coloured if self._headings[column] in ("STATE", "FITS", "TYPE") else str
        return [style(cell) + " " * (width - _width(cell)) for cell in cells]


def section(title: str, table: Table, rows: Iterable[Sequence[object]]) -> None:
    """A table under a title, or nothing if it has no rows."""
    if rows := list(rows):
        say("", title)
        table.show(rows)
