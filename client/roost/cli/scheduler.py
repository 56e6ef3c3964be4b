"""`roost scheduler` and `roost restore`: the commands that own a store."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from roost.cli import options
from roost_common.addresses import DEFAULT_SCHEDULER, HostPort

commands = typer.Typer()

RESTORE_SILENCE_SECONDS = 300  # To clear a large database is one long statement.

Database = Annotated[
    str | None,
    typer.Option(
        "--database",
        envvar="ROOST_DATABASE",
        metavar="URL",
        help="A PostgreSQL database for the state, in place of the state folder. Schedulers can share it.",
    ),
]


@commands.command(rich_help_panel="Run")
def scheduler(
    listen: Annotated[
        str, typer.Option(envvar="ROOST_LISTEN", metavar="ADDR", help="Where every gRPC service listens.")
    ] = DEFAULT_SCHEDULER,
    state_dir: options.StateDir = None,
    database: Database = None,
    web: Annotated[
        str | None, typer.Option(envvar="ROOST_WEB", metavar="ADDR", help="Serve the web page and /metrics here.")
    ] = None,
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
    _hide_password(database)
    from roost_common import logs
    from roost_common.tokens import default_state_dir
    from roost_scheduler.serve import Settings, run

    logs.configure(log_level)
    folder, web_address = state_dir or default_state_dir(), HostPort.parse(web) if web else None
    run(Settings(HostPort.parse(listen), folder, token, no_auth, plaintext, database, web=web_address))


@commands.command(rich_help_panel="Operate")
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `roost backup` wrote.")],
    state_dir: options.StateDir = None,
    database: Database = None,
) -> None:
    """Replace a stopped scheduler's state with a backup. Models that serve keep serving."""
    _hide_password(database)
    from roost_common.tokens import default_state_dir
    from roost_scheduler.store import backups

    state_dir = state_dir or default_state_dir()
    if database is None:
        place, replaced = str(state_dir), backups.restore_to_folder(file, state_dir)
    else:
        from roost_scheduler.store.postgres import Postgres

        postgres = Postgres(database, RESTORE_SILENCE_SECONDS)
        place, replaced = postgres.name, backups.restore_to_database(file, postgres, state_dir)
    typer.echo(f"restored {file} into {place}" + (f"; the state before it is in {replaced}" if replaced else ""))


def _hide_password(url: str | None) -> None:
    """Anyone can list a process's arguments, so this one starts again with the URL in its variables instead."""
    if not url or not re.search(r"://.*:.*@|password", url):
        return
    words = sys.orig_argv[1:]
    kept = [word for word in words if word not in ("--database", url, f"--database={url}")]
    if kept != words:
        os.execve(sys.executable, [sys.executable, *kept], os.environ | {"ROOST_DATABASE": url})
