"""`roost gateway`: the one address for every model."""

from pathlib import Path
from typing import Annotated

import typer

from roost.cli import options
from roost_common.addresses import DEFAULT_GATEWAY, DEFAULT_SCHEDULER, HostPort

commands = typer.Typer()


@commands.command(rich_help_panel="Run")
def gateway(
    listen: Annotated[
        str, typer.Option(envvar="ROOST_GATEWAY", metavar="ADDR", help="Where applications call, over REST and gRPC.")
    ] = DEFAULT_GATEWAY,
    scheduler: options.Scheduler = DEFAULT_SCHEDULER,
    token: options.Token = None,
    state_dir: options.StateDir = None,
    threads: Annotated[
        int | None,
        typer.Option(envvar="ROOST_THREADS", min=1, max=256, help="Envoy's threads. By default, one for each core."),
    ] = None,
    write_bootstrap: Annotated[
        Path | None,
        typer.Option(
            envvar="ROOST_WRITE_BOOTSTRAP",
            metavar="FILE",
            help="Start nothing: write a configuration for `envoy -c FILE`, to run in a container of its own.",
        ),
    ] = None,
    log_level: options.Logging = options.LogLevel.INFO,
) -> None:
    """Run a gateway: an Envoy that routes inference requests to wherever their models are."""
    from roost_common import logs
    from roost_common.tokens import find_token
    from roost_scheduler.routing.envoy import process

    logs.configure(log_level)
    address, schedulers = HostPort.parse(listen), [HostPort.parse(text) for text in scheduler.split(",")]
    if write_bootstrap:
        process.write_bootstrap(write_bootstrap, address, schedulers, find_token(token, state_dir))
    else:
        process.run(address, schedulers, lambda: find_token(token, state_dir), threads)
