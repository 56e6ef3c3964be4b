"""`roost agent`."""

import typer

commands = typer.Typer()
