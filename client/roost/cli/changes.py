"""The commands that change what is wanted: apply, delete, scale, refresh and rollback."""

import functools
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import output
from roost.cli.arguments import TakesLabels, kind_argument, name_argument
from roost.cli.connected import TIMEOUT, ApplyTimeout, Labels, Timeout, Wait, connected
from roost.cli.options import examples
from roost.errors import InvalidRequest
from roost.kinds import Kind

if TYPE_CHECKING:
    from roost.client import Client
    from roost.manifests.reader import Manifests
    from roost.results import Removal
    from roost.statuses import Status

commands = typer.Typer()

_FILES = typer.Option("--filename", "-f", metavar="FILE|DIR|-", help="Manifests, in YAML or JSON. May be repeated.")
ModelName = Annotated[str, name_argument("The model's name.", Kind.MODEL)]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]


@commands.command(
    epilog=examples(
        "roost apply -f iris.yaml --wait",
        "roost apply -f manifests/ --dry-run",
        "roost apply -f manifests/ --prune -l team=fraud --wait",
        "roost apply -f train.yaml --rerun",
    ),
)
@connected
def apply(
    client: "Client",
    files: Annotated[list[str], _FILES],
    wait: Wait = False,
    timeout: ApplyTimeout = None,
    dry_run: DryRun = False,
    rerun: Annotated[bool, typer.Option("--rerun", help="Start each job afresh, even one that is running.")] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Then delete what has the labels of -l and is not in the manifests.")
    ] = False,
    selector: Labels = None,
) -> None:
    """Create or update models, servers, experiments and jobs: all of them, or none."""
    from roost.cli import reports
    from roost.cli.upload_bar import upload_bar

    if prune != (selector is not None):
        raise InvalidRequest("--prune and -l go together: the selector says which objects may be deleted")
    manifests = _read(files)
    warnings = manifests.warnings + ([] if selector is None else reports.unselected(manifests, selector))
    if dry_run:
        reports.show_plan(warnings, client.plan(manifests, rerun=rerun))
    else:
        report = reports.Applications(client, warnings, will_wait=wait)
        send = functools.partial(client.apply_and_wait, progress=_show_progress) if wait else client.apply
        with upload_bar() as bar:
            send(manifests, rerun=rerun, timeout=timeout or "auto", uploading=bar, applied=report)
    if selector is not None:
        pruned = client.prune(manifests, selector=selector, dry_run=dry_run)
        output.say(*[""] if dry_run and pruned else [])
        _see_out(client, pruned, "pruned", dry_run=dry_run, patience=(timeout or TIMEOUT) if wait else None)


@commands.command(
    cls=TakesLabels, epilog=examples("roost delete model iris --wait", "roost delete -f manifests/ --dry-run")
)
@connected
def delete(
    client: "Client",
    kind: Annotated[str | None, kind_argument()] = None,
    names: Annotated[list[str] | None, name_argument("If one is unknown, none is deleted.")] = None,
    files: Annotated[list[str] | None, _FILES] = None,
    wait: Wait = False,
    timeout: Timeout = TIMEOUT,
    dry_run: DryRun = False,
) -> None:
    """Delete models, experiments or jobs, or withdraw a server's declaration."""
    from roost.results import Removal

    if files and not kind:
        manifests = _read(files)
        removals = client.delete_manifests(manifests, dry_run=dry_run)
        present = {each.label for each in removals}
        output.say(*(f"{each.label} already gone" for each in manifests.objects if each.label not in present))
    elif kind and names and not files:
        if dry_run:
            for name in names:
                client.get(kind, name)
        else:
            client.delete(kind, *names)
        removals = [Removal(Kind.parse(kind), name, "") for name in names]
    else:
        raise InvalidRequest("say what to delete: either KIND NAME, or -f with manifests")
    _see_out(client, removals, "deleted", dry_run=dry_run, patience=timeout if wait else None)


@commands.command(epilog=examples("roost scale iris --replicas 3 --wait"))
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


@commands.command(epilog=examples("roost refresh iris --wait"))
@connected
def refresh(
    client: "Client",
    models: Annotated[list[str], name_argument("The models' names.", Kind.MODEL)],
    wait: Wait = False,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Roll out new content at a model's URI, if there is any, and try again a load that failed."""
    from roost.cli import reports

    report = reports.Applications(client, [], will_wait=wait, notes=reports.REFRESH_NOTES)
    client.refresh(*models, wait=wait, timeout=timeout, applied=report, progress=_show_progress)


@commands.command(epilog=examples("roost rollback iris --wait"))
@connected
def rollback(client: "Client", model: ModelName, wait: Wait = False, timeout: Timeout = TIMEOUT) -> None:
    """Return a model to what served before its newest version."""
    result = client.rollback(model)
    output.say(f"{result.label} rolled back, as version {result.version}")
    if wait:
        client.wait(result, timeout=timeout, progress=_show_progress)


def _read(files: list[str]) -> "Manifests":
    from roost.manifests.reader import read_manifests

    if "" in files:  # Most likely an unset variable; as a path it would mean every manifest in this folder.
        raise typer.BadParameter("it is empty", param_hint="-f")
    return read_manifests(*(sys.stdin.buffer if file == "-" else file for file in files))


def _see_out(client: "Client", removals: "list[Removal]", verb: str, *, dry_run: bool, patience: float | None) -> None:
    """With no patience it does not wait."""
    output.say(*(f"{each.label} {verb}{' (dry run)' if dry_run else ''}" for each in removals))
    if patience and not dry_run:
        for kind in Kind:
            names = (each.name for each in removals if each.kind is kind)
            client.wait_deleted(kind, *names, timeout=patience, progress=_show_progress)


def _show_progress(status: "Status") -> None:
    output.say(f"{status.label} {status.summary}")
