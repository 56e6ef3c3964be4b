"""What the commands print. Text from a manifest or from the cluster can neither move the cursor nor add a line."""

import os
import signal
import sys
from collections.abc import Collection, Iterable, Sequence

import typer

from roost_common.errors import RoostError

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


def show_json(value: object, indent: int | None = 2) -> None:
    import json

    _write([json.dumps(value, indent=indent)])


def show_yaml(value: object, *, separated: bool = False) -> None:
    import yaml

    text = yaml.dump(value, Dumper=yaml.CSafeDumper, sort_keys=False, explicit_start=separated, width=-1)
    _write([text.removesuffix("\n")])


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


class Table:
    """Aligned columns that never cut a cell. Rows may come in several lots; the columns only widen."""

    def __init__(self, *headings: str, optional: Collection[str] = ()) -> None:
        """An optional column is left out if the first lot has only `-` in it."""
        self._hidden = {index for index, each in enumerate(headings) if each in optional}
        self._unprinted = [list(headings)]
        self._widths = [0] * len(headings)
        self._is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._state_columns = {index for index, each in enumerate(headings) if each in ("STATE", "FITS", "TYPE")}

    def show(self, rows: Iterable[Sequence[object]]) -> None:
        lines, self._unprinted = self._unprinted + [[plain(str(cell)) for cell in row] for row in rows], []
        if not any(self._widths):
            self._hidden = {index for index in self._hidden if all(line[index] == "-" for line in lines[1:])}
        self._widths = [max([width, *(len(line[index]) for line in lines)]) for index, width in enumerate(self._widths)]
        _write(
            "   ".join(self._cell(*each) for each in enumerate(line) if each[0] not in self._hidden).rstrip()
            for line in lines
        )

    def _cell(self, column: int, text: str) -> str:
        padding = " " * (self._widths[column] - len(text))
        if self._is_coloured and column in self._state_columns and text in _COLOURS:
            text = typer.style(text, fg=_COLOURS[text])
        return text + padding


def section(title: str, table: Table, rows: Iterable[Sequence[object]]) -> None:
    """A table under a title, or nothing if it has no rows."""
    if rows := list(rows):
        say("", title)
        table.show(rows)
