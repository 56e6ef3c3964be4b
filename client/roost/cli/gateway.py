"""`roost gateway`."""

import typer

commands = typer.Typer()
