"""The commands that only jobs have: suspend, resume and logs."""

from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import output
from roost.cli.connected import connected, examples
from roost.errors import InvalidRequest, Unavailable
from roost.kinds import Kind

if TYPE_CHECKING:
    from roost.client import Client
    from roost.results import Applied

commands = typer.Typer()

JobName = Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")]


@commands.command(rich_help_panel="Deploy", epilog=examples("roost suspend train"))
@connected
def suspend(client: "Client", job: JobName) -> None:
    """Stop a job's workers and release their room, until it is resumed."""
    _report(client, client.suspend(job), "suspended")


@commands.command(rich_help_panel="Deploy", epilog=examples("roost resume train"))
@connected
def resume(client: "Client", job: JobName) -> None:
    """Start a suspended job's workers again."""
    _report(client, client.resume(job), "resumed")


def _report(client: "Client", result: "Applied", done: str) -> None:
    from roost.cli.reports import finished_jobs

    job = finished_jobs(client, [result.name]).get(result.name)
    note = f": it has already {job.state.lower()}" if job else ""
    output.say(f"{result.label} {'unchanged' if result.change == 'unchanged' else done}{note}")


@commands.command(rich_help_panel="Inspect", epilog=examples("roost logs job train --follow"))
@connected
def logs(
    client: "Client",
    kind: Annotated[str, typer.Argument(metavar="KIND", help="job.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="The job's name.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
) -> None:
    """Print what a job's workers wrote."""
    if (known := Kind.parse(kind)) is not Kind.JOB:
        raise InvalidRequest(f"only jobs have logs; for a {known}, see `roost events {known} NAME`")
    job = client.job(name)
    has_several = max(job.wanted, job.definition.job.elastic.max_workers) > 1
    missing = []
    for lines in client.logs(name, follow=follow):
        output.relay(
            f"[{each.source}] {each.text}" if has_several else each.text for each in lines if not each.is_problem
        )
        for problem in (f"{each.source}: {each.text}" for each in lines if each.is_problem):
            if follow:
                output.complain("warning", problem)
            else:
                missing.append(problem)
    if missing:
        raise Unavailable(f"some output is missing: {'; '.join(missing)}")
