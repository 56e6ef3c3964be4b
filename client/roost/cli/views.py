"""The commands that look: get, explain and events."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import output
from roost.cli.connected import KindName, connected, examples
from roost.kinds import Kind

if TYPE_CHECKING:
    from roost.client import Client

commands = typer.Typer()

OptionalName = Annotated[str | None, typer.Argument(metavar="NAME", help="One object. By default, all of the kind.")]


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


@commands.command(
    rich_help_panel="Inspect",
    epilog=examples("roost get models --watch", "roost get servers", "roost get model iris -o yaml > iris.yaml"),
)
@connected
def get(
    client: "Client",
    kind: KindName,
    name: OptionalName = None,
    form: Annotated[Format, typer.Option("--output", "-o", help="`apply` takes JSON and YAML back.")] = Format.TABLE,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on printing each change.")] = False,
) -> None:
    """Show models, servers, experiments or jobs."""
    from roost.cli import tables

    table = output.Table(*tables.HEADINGS[Kind.parse(kind)], optional=() if watch else tables.RESOURCES)
    for statuses in client.watch(kind, name) if watch else [client.get(kind, name)]:
        if form is Format.TABLE:
            table.show(map(tables.row, statuses))
            continue
        manifests = [status.manifest() for status in statuses]
        for document in manifests if name or watch else [{"items": manifests}]:
            if form is Format.JSON:
                output.show_json(document, indent=None if watch else 2)
            else:
                output.show_yaml(document, separated=watch)


@commands.command(rich_help_panel="Inspect", epilog=examples("roost explain model iris", "roost explain server pool"))
@connected
def explain(
    client: "Client", kind: KindName, name: Annotated[str, typer.Argument(metavar="NAME", help="The object's name.")]
) -> None:
    """Say why an object is as it is. For a model or a job: each server, and why it does or does not fit."""
    from roost.cli import explanations

    explanations.explain(client, Kind.parse(kind), name)


@commands.command(rich_help_panel="Inspect", epilog=examples("roost events", "roost events model iris"))
@connected
def events(
    client: "Client",
    kind: Annotated[str | None, typer.Argument(metavar="KIND", help="model, server, experiment or job.")] = None,
    name: OptionalName = None,
) -> None:
    """Show recent history, oldest first."""
    from roost.cli import tables

    history = client.events(kind, name)
    if kind and name and not history:
        client.get(kind, name)  # A misspelt name is an error, not a quiet past.
    tables.show_events(history)
