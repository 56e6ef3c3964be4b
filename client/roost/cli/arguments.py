"""Arguments that name objects, and what a shell offers for each."""

import signal
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn

import typer
from typer.core import TyperCommand

from roost.cli.connected import CONNECTION_FLAGS
from roost.errors import TimedOut
from roost.kinds import Kind
from roost_common.errors import RoostError

if TYPE_CHECKING:
    from typer._click import Context

    from roost.statuses import Status

_PATIENCE_SECONDS = 3


class TakesLabels(TyperCommand):
    """A command of KIND and NAME that also takes objects as they are printed, such as `model/iris`."""

    def parse_args(self, ctx: "Context", args: list[str]) -> list[str]:
        values, _, _ = self.make_parser(ctx).parse_args(list(args))  # A flag's value may have a slash too.
        kind, slash, _ = (first := values.get("kind") or "").partition("/")
        if slash:
            at, names = args.index(first), {first, *(values.get("names") or ())}
            args = [*args[:at], kind, *(each.removeprefix(f"{kind}/") if each in names else each for each in args[at:])]
        return super().parse_args(ctx, args)


def kind_argument(kinds: Iterable[Kind] = Kind) -> Any:
    *others, last = offered = list(map(str, kinds))
    return typer.Argument(metavar="KIND", help=f"{', '.join(others)} or {last}.", autocompletion=lambda: offered)


def name_argument(summary: str, kind: Kind | None = None) -> Any:
    """With no kind, it is of the one that the argument `kind` names."""

    def offer(context: typer.Context) -> list[str]:
        return [each.name for each in _statuses(context, kind or context.params["kind"] or "")]

    return typer.Argument(metavar=kind.name if kind else "NAME", help=summary, autocompletion=offer)


def target_argument() -> Any:
    summary = "A whole server, or one of its replicas."
    return typer.Argument(metavar="SERVER[/N]", help=summary, autocompletion=_servers_and_replicas)


def _servers_and_replicas(context: typer.Context) -> list[str]:
    from roost.statuses import ServerStatus

    servers = [each for each in _statuses(context, Kind.SERVER) if isinstance(each, ServerStatus)]
    return [name for each in servers for name in (each.name, *(f"{each.name}/{one.index}" for one in each.replicas))]


def _statuses(context: typer.Context, kind: str) -> "list[Status]":
    """Nothing, on any error: a message would land in the middle of what is being typed."""
    from roost.client import Client

    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_PATIENCE_SECONDS)
    try:
        with Client(**{flag: context.params[flag] for flag in CONNECTION_FLAGS}) as client:
            return client.get(kind)
    except RoostError:
        return []
    finally:
        signal.alarm(0)


def _give_up(*_: object) -> NoReturn:
    raise TimedOut("the scheduler did not answer in time")
