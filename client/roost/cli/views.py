"""The commands that look: status, get, explain, events and logs."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import output
from roost.cli.arguments import TakesLabels, kind_argument, name_argument
from roost.cli.connected import Labels, connected
from roost.cli.options import examples
from roost.errors import InvalidRequest, Unavailable
from roost.kinds import Kind

if TYPE_CHECKING:
    from roost.client import Client

commands = typer.Typer()

OptionalName = Annotated[str | None, name_argument("One object. By default, all of the kind.")]
KindName = Annotated[str, kind_argument()]
Name = Annotated[str, name_argument("The object's name.")]


class Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    NAME = "name"
    JSON = "json"
    YAML = "yaml"


@commands.command(epilog=examples("roost status"))
@connected
def status(client: "Client") -> None:
    """Show the cluster on one screen, with what waits or has failed first."""
    from roost.cli import overview

    overview.show(client)


@commands.command(
    cls=TakesLabels,
    epilog=examples(
        "roost get models --watch", "roost get models -l team=fraud -o wide", "roost get model iris -o yaml > iris.yaml"
    ),
)
@connected
def get(
    client: "Client",
    kind: KindName,
    name: OptionalName = None,
    form: Annotated[Format, typer.Option("--output", "-o", help="`apply` takes JSON and YAML back.")] = Format.TABLE,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on printing each change.")] = False,
    selector: Labels = None,
) -> None:
    """Show models, servers, experiments or jobs."""
    from roost.cli import tables

    if name is not None and selector is not None:
        raise InvalidRequest("give a name or a selector, not both")
    is_wide = form is Format.WIDE
    table = output.Table(*tables.headings(Kind.parse(kind), wide=is_wide), optional=() if watch else tables.OPTIONAL)
    lots = client.watch(kind, name, selector=selector) if watch else [client.get(kind, name, selector=selector)]
    for statuses in lots:
        if form in (Format.TABLE, Format.WIDE):
            table.show(tables.row(each, wide=is_wide) for each in statuses)
            continue
        if form is Format.NAME:
            output.say(*(each.label for each in statuses))
            continue
        manifests = [each.manifest() for each in statuses]
        for document in manifests if name or watch else [{"items": manifests}]:
            if form is Format.JSON:
                output.show_json(document, indented=not watch)
            else:
                output.show_yaml(document, separated=watch)


@commands.command(cls=TakesLabels, epilog=examples("roost explain model iris", "roost explain server/pool"))
@connected
def explain(client: "Client", kind: KindName, name: Name) -> None:
    """Say why an object is as it is. For a model or a job: each server, and why it does or does not fit."""
    from roost.cli import explanations

    explanations.explain(client, Kind.parse(kind), name)


@commands.command(cls=TakesLabels, epilog=examples("roost events", "roost events model iris"))
@connected
def events(
    client: "Client",
    kind: Annotated[str | None, kind_argument()] = None,
    name: OptionalName = None,
) -> None:
    """Show recent history, oldest first."""
    from roost.cli import tables

    history = client.events(kind, name)
    if kind and name and not history:
        client.get(kind, name)  # A misspelt name is an error, not a quiet past.
    tables.show_events(history)


@commands.command(
    cls=TakesLabels,
    epilog=examples("roost logs model iris", "roost logs server pool --follow", "roost logs job train --follow"),
)
@connected
def logs(
    client: "Client",
    kind: Annotated[str, kind_argument([Kind.MODEL, Kind.SERVER, Kind.JOB])],
    name: Name,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing, until a job or model ends.")] = False,
) -> None:
    """Print what a model, a server's replicas or a job's workers wrote."""
    if (known := Kind.parse(kind)) is Kind.EXPERIMENT:
        raise InvalidRequest("an experiment has no logs: see those of its models, or `roost events experiment NAME`")
    job = client.job(name) if known is Kind.JOB else None
    names_sources = job is None or max(job.wanted, job.definition.job.elastic.max_workers) > 1
    missing = []
    for lines in client.logs(name, kind=known, follow=follow):
        output.relay(
            f"[{each.source}] {each.text}" if names_sources else each.text for each in lines if not each.is_problem
        )
        for problem in (f"{each.source}: {each.text}" for each in lines if each.is_problem):
            if follow:
                output.complain("warning", problem)
            else:
                missing.append(problem)
    if missing:
        raise Unavailable(f"some output is missing: {'; '.join(missing)}")
