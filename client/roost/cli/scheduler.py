"""`roost scheduler` and `roost restore`: the commands that own a state folder."""

from pathlib import Path
from typing import Annotated

import typer

from roost.cli import options
from roost_common.addresses import DEFAULT_SCHEDULER, HostPort

commands = typer.Typer()


@commands.command(rich_help_panel="Run")
def scheduler(
    listen: Annotated[
        str, typer.Option(envvar="ROOST_LISTEN", metavar="ADDR", help="Where every gRPC service listens.")
    ] = DEFAULT_SCHEDULER,
    state_dir: options.StateDir = None,
    token: options.Token = None,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", envvar="ROOST_NO_AUTH", help="Ask for no token. On loopback only.")
    ] = False,
    plaintext: Annotated[
        bool,
        typer.Option("--plaintext", envvar="ROOST_PLAINTEXT", help="Listen off loopback, on a network you secure."),
    ] = False,
    log_level: options.Logging = options.LogLevel.INFO,
) -> None:
    """Run the scheduler."""
    from roost_common import logs
    from roost_common.tokens import default_state_dir
    from roost_scheduler.serve import Settings, run

    logs.configure(log_level)
    run(Settings(HostPort.parse(listen), state_dir or default_state_dir(), token, no_auth, plaintext))


@commands.command(rich_help_panel="Operate")
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `roost backup` wrote.")],
    state_dir: options.StateDir = None,
) -> None:
    """Replace a stopped scheduler's state with a backup. Models that serve keep serving."""
    from roost_common.tokens import default_state_dir
    from roost_scheduler.store import backups

    state_dir = state_dir or default_state_dir()
    replaced = backups.restore(file, state_dir)
    typer.echo(f"restored {file} into {state_dir}" + (f"; the state before it is in {replaced}" if replaced else ""))
