"""The commands that only jobs have: suspend and resume."""

from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import output
from roost.cli.arguments import name_argument
from roost.cli.connected import connected
from roost.cli.options import examples
from roost.kinds import Kind

if TYPE_CHECKING:
    from roost.client import Client
    from roost.results import Applied

commands = typer.Typer()

JobName = Annotated[str, name_argument("The job's name.", Kind.JOB)]


@commands.command(epilog=examples("roost suspend train"))
@connected
def suspend(client: "Client", job: JobName) -> None:
    """Stop a job's workers and release their room, until it is resumed."""
    _report(client, client.suspend(job), "suspended")


@commands.command(epilog=examples("roost resume train"))
@connected
def resume(client: "Client", job: JobName) -> None:
    """Start a suspended job's workers again."""
    _report(client, client.resume(job), "resumed")


def _report(client: "Client", result: "Applied", done: str) -> None:
    from roost.cli.reports import finished_jobs

    job = finished_jobs(client, [result.name]).get(result.name)
    note = f": it has already {job.state.lower()}" if job else ""
    output.say(f"{result.label} {'unchanged' if result.change == 'unchanged' else done}{note}")
