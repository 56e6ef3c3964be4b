"""`roost scheduler` and `roost restore`: the commands that own a store."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from roost.cli import options, output
from roost.cli.options import examples
from roost_common.addresses import DEFAULT_SCHEDULER, HostPort
from roost_common.errors import RoostError
from roost_common.roles import Grant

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


@commands.command(
    epilog=examples("roost scheduler --web 127.0.0.1:9006", "roost scheduler --database postgresql://db.internal/roost")
)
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
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    tls_client_ca: Annotated[
        Path | None,
        typer.Option(
            envvar="ROOST_TLS_CLIENT_CA", metavar="FILE", help="Require of callers a certificate that this root signed."
        ),
    ] = None,
    tls_role: Annotated[
        list[str] | None,
        typer.Option(
            envvar="ROOST_TLS_ROLE", metavar="NAME=ROLE", help="A role for certificates with this name. Repeatable."
        ),
    ] = None,
    log_level: options.Logging = options.LogLevel.INFO,
) -> None:
    """Run the scheduler."""
    _hide_password(database)
    from roost_common import logs
    from roost_common.tls import Tls
    from roost_common.tokens import default_state_dir
    from roost_scheduler.serve import Settings, run

    if tls_client_ca and not tls_cert:
        raise RoostError("--tls-client-ca needs --tls-cert and --tls-key, the scheduler's own certificate")
    if tls_role and not tls_client_ca:
        raise RoostError("--tls-role needs --tls-client-ca, the trust root of callers' certificates")
    tls, certified = Tls(tls_client_ca, tls_cert, tls_key), dict(map(_certified, tls_role or ()))
    logs.configure(log_level)
    folder, web_address = state_dir or default_state_dir(), HostPort.parse(web) if web else None
    run(Settings(HostPort.parse(listen), folder, token, no_auth, plaintext, database, web_address, tls, certified))


@commands.command(epilog=examples("roost restore monday.roost"))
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
    output.say(f"restored {file} into {place}" + (f"; the state before it is in {replaced}" if replaced else ""))


def _certified(text: str) -> tuple[str, Grant]:
    name, _, grant = text.rpartition("=")
    if not name:
        raise RoostError(f"--tls-role {text!r} must be NAME=ROLE or NAME=agent/SERVER")
    return name, Grant.parse(grant)


def _hide_password(url: str | None) -> None:
    """Anyone can list a process's arguments, so this one starts again with the URL in its variables instead."""
    if not url or not re.search(r"://.*:.*@|password", url):
        return
    words = sys.orig_argv[1:]
    kept = [word for word in words if word not in ("--database", url, f"--database={url}")]
    if kept != words:
        os.execve(sys.executable, [sys.executable, *kept], os.environ | {"ROOST_DATABASE": url})
