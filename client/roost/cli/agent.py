"""`roost agent`, and `roost mlserver` for an agent to attach to."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from roost.cli import options
from roost_common import limits
from roost_common.addresses import DEFAULT_SCHEDULER, HostPort
from roost_common.errors import RoostError

commands = typer.Typer()


class BackendName(StrEnum):
    MLSERVER = "mlserver"
    NONE = "none"


def _flag(name: str, summary: str, metavar: str | None = None, **details: Any) -> Any:
    variable = f"ROOST_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=summary, **details)


WorkDir = Annotated[Path | None, _flag("work-dir", "Where the agent keeps artifacts, in models/.", "DIR")]


@commands.command(rich_help_panel="Run")
def agent(
    server: Annotated[str, _flag("server", "The server that this is a replica of.", "NAME")],
    replica: Annotated[int, _flag("replica", "Which replica this is.", "N", min=0, max=limits.REPLICAS - 1)] = 0,
    backend: Annotated[BackendName, _flag("backend", "What models are loaded into.")] = BackendName.MLSERVER,
    memory: Annotated[
        str | None, _flag("memory", "Room for models, such as 2Gi. By default, all of the machine or cgroup.", "SIZE")
    ] = None,
    attach: Annotated[
        str | None, _flag("attach", "Start no server, and use the one with this HTTP address.", "ADDR")
    ] = None,
    attach_grpc_port: Annotated[
        int | None, _flag("attach-grpc-port", "Its gRPC port, if not the next one up.", "PORT", min=1, max=65535)
    ] = None,
    advertise: Annotated[
        str | None, _flag("advertise", "Where others reach the server, which then listens off loopback.", "HOST")
    ] = None,
    capability: Annotated[
        list[str] | None, _flag("capability", "Announce this in place of the backend's own. Repeatable.", "NAME")
    ] = None,
    label: Annotated[list[str] | None, _flag("label", "A label of this replica. Repeatable.", "KEY=VALUE")] = None,
    private: Annotated[bool, _flag("private", "Take only models that name this server.")] = False,
    work_dir: WorkDir = None,
    scheduler: options.Scheduler = DEFAULT_SCHEDULER,
    token: options.Token = None,
    state_dir: options.StateDir = None,
    log_level: options.Logging = options.LogLevel.INFO,
) -> None:
    """Run one replica of a server: an agent and its inference server."""
    from roost_agent.run import run
    from roost_agent.settings import Settings
    from roost_common import logs
    from roost_common.tokens import default_state_dir

    if problem := limits.name_problem(server):
        raise RoostError(f"--server {problem}")
    settings = Settings(
        server=server,
        replica=replica,
        backend=backend,
        memory=_memory(memory),
        capabilities=tuple(name for names in capability or () for name in names.replace(",", " ").split()),
        labels=dict(map(_label, label or ())),
        shared=not private,
        attach=HostPort.parse(attach) if attach else None,
        attach_grpc_port=attach_grpc_port,
        advertise=_host(advertise) if advertise else None,
        work_dir=(work_dir or (state_dir or default_state_dir()) / "agents" / f"{server}-{replica}").absolute(),
        schedulers=tuple(map(HostPort.parse, scheduler.split(","))),
        token=token,
        state_dir=state_dir,
    )
    logs.configure(log_level)
    run(settings)


@commands.command(rich_help_panel="Run")
def mlserver(
    work_dir: WorkDir = None,
    listen: Annotated[
        str, _flag("listen", "The HTTP address. gRPC is on the next port up.", "ADDR")
    ] = "127.0.0.1:8080",
    install: Annotated[bool, typer.Option("--install", help="Only install it, and print its Python.")] = False,
) -> None:
    """Run Roost's pinned MLServer by itself, for an agent to --attach to."""
    from roost_agent.backends.interface import Endpoint
    from roost_agent.backends.mlserver.driver import become_mlserver
    from roost_agent.backends.mlserver.environment import mlserver_python
    from roost_common import logs

    logs.configure()
    if install:
        typer.echo(mlserver_python())
    elif work_dir:
        host, port = HostPort.parse(listen)
        become_mlserver(work_dir, Endpoint(host, port, port + 1))
    else:
        raise RoostError("--work-dir is required: give the one that the agent uses")


def _memory(quantity: str | None) -> int:
    from roost_agent import machine
    from roost_common.quantities import parse_quantity

    try:
        amount = machine.memory() if quantity is None else parse_quantity(quantity)
    except ValueError as error:
        raise RoostError(f"--memory: {error}") from None
    if not 0 <= amount <= limits.MEMORY_BYTES:
        raise RoostError(f"--memory: {quantity} is not an amount that a machine has")
    return amount


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise RoostError(f"--label {text!r} must be KEY=VALUE")
    return key, value


def _host(text: str) -> str:
    try:
        return HostPort.parse(f"{text}:1").host
    except RoostError:
        raise RoostError(f"--advertise {text!r} must be a host name or an address, with no port") from None
