"""What the commands that call a scheduler share."""

import atexit
import functools
import gc
import inspect
import re
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any

import typer

from roost.cli import options, output
from roost_common.addresses import DEFAULT_SCHEDULER

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
CONNECTION_FLAGS = {
    "scheduler": (options.Scheduler, DEFAULT_SCHEDULER),
    "token": (options.Token, None),
    "state_dir": (options.StateDir, None),
    "tls_ca": (options.TlsCa, None),
    "tls_cert": (options.TlsCert, None),
    "tls_key": (options.TlsKey, None),
}


def _duration(text: str | float) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)([smh]?)", str(text))) or not float(match[1]):
        raise typer.BadParameter(f"{text!r} is not a length of time: write 90, 90s, 5m or 1h")
    return float(match[1]) * _SECONDS[match[2]]


TIMEOUT = 300.0
Timeout = Annotated[
    float,
    typer.Option(
        envvar="ROOST_TIMEOUT", parser=_duration, metavar="TIME", show_default="5m", help="How long to wait: 90s, 5m."
    ),
]
ApplyTimeout = Annotated[
    float | None,
    typer.Option(
        envvar="ROOST_TIMEOUT",
        parser=_duration,
        metavar="TIME",
        show_default="5m; none for a job",
        help="How long to wait: 90s, 5m.",
    ),
]
Wait = Annotated[bool, typer.Option("--wait", help="Return only once the change has taken effect.")]
Labels = Annotated[
    str | None,
    typer.Option(
        "--selector", "-l", metavar="SELECTOR", help="Labels that an object must have: team=fraud,tier!=test."
    ),
]


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's first parameter, a Client, with the flags that say how to connect."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        _collect_seldom()
        from roost.client import Client

        flags = {name: arguments.pop(name) for name in CONNECTION_FLAGS}
        with Client(**flags, gateway=arguments.get("gateway"), on_outage=_tell_of_outage) as client:
            command(client, **arguments)

    return _taking_flags(run, command)


def with_connection(command: Callable[..., None]) -> Callable[..., None]:
    """The same, for a first parameter that is a Connection."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        _collect_seldom()
        from roost.connection import Connection, tls_settings

        scheduler, token, state_dir, *files = map(arguments.pop, CONNECTION_FLAGS)
        with closing(Connection(scheduler, token, state_dir, tls_settings(*files))) as connection:
            command(connection, **arguments)

    return _taking_flags(run, command)


def _tell_of_outage(error: Exception) -> None:
    output.complain("warning", f"{error}; trying again")


def _collect_seldom() -> None:
    """Nearly all that a command makes lives until it exits, so to search that for cycles is wasted time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _taking_flags(run: Callable[..., None], command: Callable[..., None]) -> Callable[..., None]:
    parameters = [
        *list(inspect.signature(command).parameters.values())[1:],
        *(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
            for name, (annotation, default) in CONNECTION_FLAGS.items()
        ),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    del run.__wrapped__  # type: ignore[attr-defined]
    return run
