"""Flags that several commands take. Each is also a ROOST_* variable."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


Scheduler = Annotated[
    str,
    typer.Option(
        "--scheduler", envvar="ROOST_SCHEDULER", metavar="ADDR", help="The scheduler, or several with commas between."
    ),
]
Token = Annotated[
    str | None,
    typer.Option("--token", envvar="ROOST_TOKEN", help="The access token. By default, the one in the state folder."),
]
StateDir = Annotated[
    Path | None,
    typer.Option("--state-dir", envvar="ROOST_STATE_DIR", metavar="DIR", help="The scheduler's state and token."),
]
Logging = Annotated[LogLevel, typer.Option("--log-level", envvar="ROOST_LOG_LEVEL", help="The least level logged.")]
TlsCa = Annotated[
    Path | None,
    typer.Option("--tls-ca", envvar="ROOST_TLS_CA", metavar="FILE", help="Use TLS, and trust what this root signed."),
]
TlsCert = Annotated[
    Path | None,
    typer.Option("--tls-cert", envvar="ROOST_TLS_CERT", metavar="FILE", help="The certificate to show, in PEM."),
]
TlsKey = Annotated[
    Path | None, typer.Option("--tls-key", envvar="ROOST_TLS_KEY", metavar="FILE", help="That certificate's key.")
]


def examples(*commands: str) -> str:
    """The end of a command's help. The backspace keeps Typer from joining the lines."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)
