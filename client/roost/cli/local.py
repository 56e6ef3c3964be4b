"""`roost up` and `roost demo`: a whole cluster on this machine."""

from typing import Annotated

import typer

from roost.cli import options, output
from roost.cli.options import examples
from roost_common.addresses import DEFAULT_GATEWAY, DEFAULT_SCHEDULER, HostPort

commands = typer.Typer()

DEFAULT_WEB = HostPort("127.0.0.1", 9006)


@commands.command(epilog=examples("roost demo"))
def demo() -> None:
    """Take a short tour, on a cluster that is thrown away afterwards."""
    from roost.local.demo import run

    run()


@commands.command(epilog=examples("roost up", "roost up --replicas 4 --state-dir ./state"))
def up(
    replicas: Annotated[
        int, typer.Option(envvar="ROOST_REPLICAS", metavar="N", min=1, max=64, help="Agents, which divide the machine.")
    ] = 2,
    state_dir: options.StateDir = None,
    listen: Annotated[
        str, typer.Option(envvar="ROOST_LISTEN", metavar="ADDR", help="The scheduler's address. Port 0 is any.")
    ] = DEFAULT_SCHEDULER,
    gateway: Annotated[
        str, typer.Option(envvar="ROOST_GATEWAY", metavar="ADDR", help="The gateway's address. Port 0 is any.")
    ] = DEFAULT_GATEWAY,
    web: Annotated[
        str | None,
        typer.Option(
            envvar="ROOST_WEB", metavar="ADDR", show_default=f"{DEFAULT_WEB}, if free", help="The web page's."
        ),
    ] = None,
    token: options.Token = None,
    plaintext: Annotated[
        bool,
        typer.Option("--plaintext", envvar="ROOST_PLAINTEXT", help="Listen off loopback, on a network you secure."),
    ] = False,
) -> None:
    """Run a cluster on this machine: a scheduler, a gateway and agents with MLServers. It keeps its state."""
    from roost.local.cluster import Settings
    from roost.local.preparation import if_free
    from roost.local.up import run
    from roost_common.tokens import default_state_dir

    folder = (state_dir or default_state_dir()).absolute()
    page = HostPort.parse(web) if web else if_free(DEFAULT_WEB)
    run(Settings(folder, HostPort.parse(listen), HostPort.parse(gateway), replicas, token, plaintext, page), output.say)
