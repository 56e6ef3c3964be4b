"""Gathers the commands, and turns a user's error into one line."""

import sys

import typer

from roost.cli import agent, gateway, scheduler
from roost_common.errors import RoostError

app = typer.Typer(help="Roost schedules models onto inference servers.", pretty_exceptions_enable=False)
for module in (scheduler, agent, gateway):
    app.add_typer(module.commands)


def main() -> None:
    try:
        app()
    except RoostError as error:
        sys.exit(f"error: {error}")
