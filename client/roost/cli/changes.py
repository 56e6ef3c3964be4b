"""The commands that change what is wanted: apply, delete, scale and rollback."""

import functools
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import output
from roost.cli.connected import TIMEOUT, ApplyTimeout, KindName, ModelName, Timeout, Wait, connected, examples
from roost.kinds import Kind

if TYPE_CHECKING:
    from roost.client import Client
    from roost.statuses import Status

commands = typer.Typer()


@commands.command(
    rich_help_panel="Deploy",
    epilog=examples(
        "roost apply -f iris.yaml --wait", "roost apply -f manifests/ --dry-run", "roost apply -f train.yaml --rerun"
    ),
)
@connected
def apply(
    client: "Client",
    files: Annotated[
        list[str],
        typer.Option("--filename", "-f", metavar="FILE|DIR|-", help="Manifests, in YAML or JSON. May be repeated."),
    ],
    wait: Wait = False,
    timeout: ApplyTimeout = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go where, and change nothing.")] = False,
    rerun: Annotated[bool, typer.Option("--rerun", help="Start each job afresh, even one that is running.")] = False,
) -> None:
    """Create or update models, servers, experiments and jobs: all of them, or none."""
    from roost.cli import reports
    from roost.manifests.reader import read_manifests

    if "" in files:  # Most likely an unset variable; as a path it would mean every manifest in this folder.
        raise typer.BadParameter("it is empty", param_hint="-f")
    manifests = read_manifests(*(sys.stdin.buffer if file == "-" else file for file in files))
    report = functools.partial(reports.show_applied, client, manifests.warnings)
    if dry_run:
        reports.show_plan(manifests.warnings, client.plan(manifests, rerun=rerun))
    elif wait:
        client.apply_and_wait(
            manifests, rerun=rerun, timeout=timeout or "auto", applied=report, progress=_show_progress
        )
    else:
        report(client.apply(manifests, rerun=rerun))


@commands.command(rich_help_panel="Deploy", epilog=examples("roost delete model iris --wait"))
@connected
def delete(
    client: "Client",
    kind: KindName,
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="What to delete: all of them, or none.")],
    wait: Wait = False,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Delete models, experiments or jobs, or withdraw a server's declaration."""
    client.delete(kind, *names)
    output.say(*(f"{Kind.parse(kind)}/{name} deleted" for name in names))
    if wait:
        client.wait_deleted(kind, *names, timeout=timeout, progress=_show_progress)


@commands.command(rich_help_panel="Deploy", epilog=examples("roost scale iris --replicas 3 --wait"))
@connected
def scale(
    client: "Client",
    model: ModelName,
    replicas: Annotated[int, typer.Option(metavar="N", help="How many copies are wanted.")],
    wait: Wait = False,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Change how many copies of a model serve."""
    result = client.scale(model, replicas)
    output.say(f"{result.label} " + ("unchanged" if result.change == "unchanged" else f"scaled to {replicas}"))
    if wait:
        client.wait(result, timeout=timeout, progress=_show_progress)


@commands.command(rich_help_panel="Deploy", epilog=examples("roost rollback iris --wait"))
@connected
def rollback(client: "Client", model: ModelName, wait: Wait = False, timeout: Timeout = TIMEOUT) -> None:
    """Return a model to what served before its newest version."""
    result = client.rollback(model)
    output.say(f"{result.label} rolled back, as version {result.version}")
    if wait:
        client.wait(result, timeout=timeout, progress=_show_progress)


def _show_progress(status: "Status") -> None:
    output.say(f"{status.label} {status.summary}")
