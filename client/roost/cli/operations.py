"""The commands for looking after a cluster: cordon, uncordon, drain and backup."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import output
from roost.cli.arguments import target_argument
from roost.cli.connected import TIMEOUT, Timeout, connected
from roost.cli.options import examples
from roost_common.words import size

if TYPE_CHECKING:
    from roost.client import Client
    from roost.results import DrainProgress

commands = typer.Typer()

Target = Annotated[str, target_argument()]


@commands.command(epilog=examples("roost cordon pool/0"))
@connected
def cordon(client: "Client", target: Target) -> None:
    """Send no new copies to a server or replica."""
    client.cordon(target)
    output.say(f"{target} cordoned")


@commands.command(epilog=examples("roost uncordon pool/0"))
@connected
def uncordon(client: "Client", target: Target) -> None:
    """End a cordon or a drain."""
    client.uncordon(target)
    output.say(f"{target} uncordoned")


@commands.command(epilog=examples("roost drain pool/0", "roost drain pool --timeout 20m"))
@connected
def drain(client: "Client", target: Target, timeout: Timeout = TIMEOUT) -> None:
    """Move every copy off a server or replica, and wait until it is empty."""
    shown: set[tuple[str, str]] = set()

    def show(progress: "DrainProgress") -> None:
        if progress.copies_left:
            output.say(f"{target}: {progress.remainder} left")
        news = sorted(progress.obstacles.items() - shown)
        output.say(*(f"{label} cannot move yet: {reason}" for label, reason in news))
        shown.update(news)

    client.drain(target, timeout=timeout, progress=show)
    output.say(f"{target} drained")


@commands.command(epilog=examples("roost backup monday.roost"))
@connected
def backup(client: "Client", file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")]) -> None:
    """Save a consistent copy of a running scheduler's state."""
    output.say(f"wrote {size(client.backup(file))} to {file}")
