"""Runs a command, and turns a user's error into one line."""

import os
import sys
from typing import Annotated

import typer

from roost.cli import output
from roost.cli.catalogue import Catalogue
from roost.cli.options import examples
from roost.errors import AccessDenied, InvalidRequest, NotFound, TimedOut, Unavailable
from roost_common.errors import Displaced, RoostError

# Any other error is 1: something failed. A wrong flag is 2 as well.
EXIT_CODES = {InvalidRequest: 2, NotFound: 2, TimedOut: 3, Unavailable: 4, AccessDenied: 4, Displaced: 5}

app = typer.Typer(
    cls=Catalogue,
    help="Roost schedules models onto inference servers, and jobs beside them.",
    epilog=examples("roost apply -f iris.yaml --wait", "roost get models", "roost explain model iris"),
    context_settings={"help_option_names": ["--help", "-h"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        output.say(f"roost {version('roost')}")
        raise typer.Exit


@app.callback()
def _top_level(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Otherwise gRPC's own log lines join the one that says what went wrong.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        sys.exit(app(args=sys.argv[1:] or ["--help"], standalone_mode=False))
    except RoostError as error:
        output.complain("error", str(error))
        sys.exit(next((code for kind, code in EXIT_CODES.items() if isinstance(error, kind)), 1))
    except typer.TyperException as error:
        output.complain("error", error.format_message())
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
