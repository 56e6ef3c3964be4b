"""`roost agent`, and `roost mlserver` for an agent to attach to."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roost.cli import options
from roost.cli.options import examples
from roost_common import limits
from roost_common.addresses import DEFAULT_SCHEDULER, HostPort
from roost_common.errors import RoostError

if TYPE_CHECKING:
    from roost_agent.gpus import Gpu

commands = typer.Typer()

_MOST_CPUS = 100_000
_LONGEST_LEASE_SECONDS = 86_400


class BackendName(StrEnum):
    MLSERVER = "mlserver"
    TRITON = "triton"
    LLAMACPP = "llamacpp"
    NONE = "none"


def _flag(name: str, summary: str, metavar: str | None = None, **details: Any) -> Any:
    variable = f"ROOST_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=summary, **details)


WorkDir = Annotated[Path | None, _flag("work-dir", "Where the agent keeps artifacts, in models/.", "DIR")]
Python = Annotated[str | None, _flag("python", "The server's Python: a version, or an interpreter.", "V")]
Requirements = Annotated[
    Path | None, _flag("requirements", "The server's libraries, in place of Roost's own choice.", "FILE")
]


@commands.command(epilog=examples("roost agent --server pool --replica 1 --memory 8Gi"))
def agent(
    server: Annotated[str, _flag("server", "The server that this is a replica of.", "NAME")],
    replica: Annotated[int, _flag("replica", "Which replica this is.", "N", min=0, max=limits.REPLICAS - 1)] = 0,
    backend: Annotated[BackendName, _flag("backend", "What models are loaded into.")] = BackendName.MLSERVER,
    memory: Annotated[
        str | None, _flag("memory", "Room for models, such as 2Gi. By default, what the server leaves.", "SIZE")
    ] = None,
    cache_size: Annotated[
        str | None, _flag("cache-size", "Disk for unloaded models. By default 10Gi, or a tenth of the disk.", "SIZE")
    ] = None,
    program: Annotated[
        Path | None, _flag("program", "The tritonserver or llama-server to run, if not the one on PATH.", "FILE")
    ] = None,
    python: Python = None,
    requirements: Requirements = None,
    inference_workers: Annotated[
        int, _flag("inference-workers", "Processes that predict, each with every model.", "N", min=0, max=256)
    ] = 0,
    gpu: Annotated[
        list[str] | None,
        _flag("gpu", "Offer this GPU, of this size. Repeatable. By default, all that NVML finds.", "INDEX[=SIZE]"),
    ] = None,
    no_gpus: Annotated[bool, _flag("no-gpus", "Offer no GPU.")] = False,
    attach: Annotated[
        str | None, _flag("attach", "Start no server, and use the one with this HTTP address.", "ADDR")
    ] = None,
    attach_grpc_port: Annotated[
        int | None, _flag("attach-grpc-port", "Its gRPC port, if not the next one up.", "PORT", min=1, max=65535)
    ] = None,
    advertise: Annotated[
        str | None, _flag("advertise", "Where gateways reach the server. Off loopback it gets a front.", "HOST")
    ] = None,
    capability: Annotated[
        list[str] | None, _flag("capability", "Announce this in place of the backend's own. Repeatable.", "NAME")
    ] = None,
    label: Annotated[list[str] | None, _flag("label", "A label of this replica. Repeatable.", "KEY=VALUE")] = None,
    private: Annotated[bool, _flag("private", "Take only models that name this server.")] = False,
    run_jobs: Annotated[bool, _flag("run-jobs", "Run the workers of jobs too.")] = False,
    image: Annotated[
        list[str] | None, _flag("image", "Take jobs that ask for such an image. Repeatable.", "GLOB")
    ] = None,
    cpus: Annotated[
        float | None, _flag("cpus", "CPUs for workers. By default, all of the machine or cgroup.", "N")
    ] = None,
    worker_lease: Annotated[
        float, _flag("worker-lease", "How long workers go on without the scheduler.", "SECONDS")
    ] = 600,
    metrics: Annotated[str | None, _flag("metrics", "Serve Prometheus metrics here, with no token.", "ADDR")] = None,
    work_dir: WorkDir = None,
    secrets_dir: Annotated[
        Path | None, _flag("secrets-dir", "Where to look up a model's secretName: a file or folder each.", "DIR")
    ] = None,
    scheduler: options.Scheduler = DEFAULT_SCHEDULER,
    token: options.Token = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    state_dir: options.StateDir = None,
    log_level: options.Logging = options.LogLevel.INFO,
) -> None:
    """Run one replica of a server: an agent and its inference server."""
    from roost_agent import machine
    from roost_agent.run import run
    from roost_agent.settings import Settings
    from roost_common import logs, tls
    from roost_common.tokens import default_state_dir

    if problem := limits.name_problem(server):
        raise RoostError(f"--server {problem}")
    if not 0 < worker_lease <= _LONGEST_LEASE_SECONDS:
        raise RoostError(f"--worker-lease must be above 0, and at most {_LONGEST_LEASE_SECONDS} seconds")
    if cpus is not None and not 0.001 <= cpus <= _MOST_CPUS:
        raise RoostError(f"--cpus must be from 0.001 to {_MOST_CPUS}")
    if (python or requirements or inference_workers) and (attach or backend is not BackendName.MLSERVER):
        raise RoostError("--python, --requirements and --inference-workers are for an MLServer that the agent starts")
    if program and (attach or backend not in (BackendName.TRITON, BackendName.LLAMACPP)):
        raise RoostError("--program is for a Triton or a llama.cpp that the agent starts")
    gpus = _gpus(gpu or [], hidden=no_gpus, attached=bool(attach))
    servers = 0 if backend is BackendName.NONE else (1 + len(gpus)) * (1 + inference_workers)
    settings = Settings(
        server=server,
        replica=replica,
        backend=backend,
        memory=machine.room_for_models(servers) if memory is None else _size("--memory", memory),
        gpus=gpus,
        cache_size=None if cache_size is None else _size("--cache-size", cache_size),
        capabilities=tuple(name for names in capability or () for name in names.replace(",", " ").split()),
        labels=dict(map(_label, label or ())),
        shared=not private,
        attach=HostPort.parse(attach) if attach else None,
        attach_grpc_port=attach_grpc_port,
        advertise=_host(advertise) if advertise else None,
        run_jobs=run_jobs,
        images=tuple(image or ()),
        millicpus=machine.millicpus() if cpus is None else round(cpus * 1000),
        worker_lease_seconds=worker_lease,
        metrics=HostPort.parse(metrics) if metrics else None,
        work_dir=(work_dir or (state_dir or default_state_dir()) / "agents" / f"{server}-{replica}").absolute(),
        schedulers=tuple(map(HostPort.parse, scheduler.split(","))),
        token=token,
        tls=tls.for_client(tls_ca, tls_cert, tls_key),
        state_dir=state_dir,
        secrets_dir=secrets_dir and secrets_dir.absolute(),
        program=program,
        python=python,
        requirements=requirements,
        inference_workers=inference_workers,
    )
    logs.configure(log_level)
    run(settings)


@commands.command(epilog=examples("roost mlserver --work-dir ./pool-0", "roost mlserver --install"))
def mlserver(
    work_dir: WorkDir = None,
    listen: Annotated[
        str, _flag("listen", "The HTTP address. gRPC is on the next port up.", "ADDR")
    ] = "127.0.0.1:8080",
    python: Python = None,
    requirements: Requirements = None,
    install: Annotated[bool, typer.Option("--install", help="Only install it, and print its Python.")] = False,
) -> None:
    """Run Roost's pinned MLServer by itself, for an agent to --attach to."""
    from roost_agent.backends.interface import Endpoint
    from roost_agent.backends.mlserver.driver import become_mlserver
    from roost_agent.backends.mlserver.environment import mlserver_python
    from roost_common import logs

    logs.configure()
    if install:
        typer.echo(mlserver_python(python, requirements))
    elif work_dir:
        host, port = HostPort.parse(listen)
        become_mlserver(work_dir, Endpoint(host, port, port + 1), mlserver_python(python, requirements))
    else:
        raise RoostError("--work-dir is required: give the one that the agent uses")


def _size(flag: str, quantity: str) -> int:
    from roost_common.quantities import parse_quantity

    try:
        amount = parse_quantity(quantity)
    except ValueError as error:
        raise RoostError(f"{flag}: {error}") from None
    if amount > limits.MEMORY_BYTES:
        raise RoostError(f"{flag}: {quantity} is not an amount that a machine has")
    return amount


def _gpus(choices: list[str], *, hidden: bool, attached: bool) -> tuple["Gpu", ...]:
    from roost_agent import gpus

    if choices and hidden:
        raise RoostError("--gpu and --no-gpus contradict each other")
    if choices and attached:
        raise RoostError("--gpu cannot go with --attach: only a server that the agent starts can be given devices")
    chosen: dict[int, int | None] = {}
    for choice in choices:
        index, equals, size = choice.partition("=")
        if not re.fullmatch("[0-9]{1,3}", index):
            raise RoostError(f"--gpu {choice!r} must be INDEX or INDEX=SIZE, such as 0 or 0=24Gi")
        if int(index) in chosen:
            raise RoostError(f"--gpu {index} is given twice")
        chosen[int(index)] = memory = _size("--gpu", size) if equals else None
        if memory == 0:
            raise RoostError(f"--gpu {index} must have some memory")
    return () if hidden or attached else gpus.offered(chosen)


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
