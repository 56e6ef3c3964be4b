"""`roost gateway`: the one address for every model."""

from pathlib import Path
from typing import Annotated

import typer

from roost.cli import options
from roost.cli.options import examples
from roost_common.addresses import DEFAULT_GATEWAY, DEFAULT_SCHEDULER, HostPort

commands = typer.Typer()


@commands.command(epilog=examples("roost gateway", "roost gateway --listen 127.0.0.1:8000 --key-file keys.txt"))
def gateway(
    listen: Annotated[
        str, typer.Option(envvar="ROOST_GATEWAY", metavar="ADDR", help="Where applications call, over REST and gRPC.")
    ] = DEFAULT_GATEWAY,
    scheduler: options.Scheduler = DEFAULT_SCHEDULER,
    token: options.Token = None,
    state_dir: options.StateDir = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    caller_ca: Annotated[
        Path | None,
        typer.Option(envvar="ROOST_CALLER_CA", metavar="FILE", help="Callers need a certificate from this root."),
    ] = None,
    key_file: Annotated[
        Path | None,
        typer.Option(envvar="ROOST_KEY_FILE", metavar="FILE", help="Callers need one of these keys, as a bearer."),
    ] = None,
    plaintext: Annotated[
        bool,
        typer.Option("--plaintext", envvar="ROOST_PLAINTEXT", help="Take calls with no TLS, on a network you secure."),
    ] = False,
    plaintext_servers: Annotated[
        bool,
        typer.Option("--plaintext-servers", envvar="ROOST_PLAINTEXT_SERVERS", help="Call the servers with no TLS."),
    ] = False,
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
    from roost_common.tls import Tls
    from roost_common.tokens import find_token
    from roost_scheduler.routing.envoy import process
    from roost_scheduler.routing.envoy.settings import Settings

    logs.configure(log_level)
    settings = Settings(
        listen=HostPort.parse(listen),
        schedulers=[HostPort.parse(text) for text in scheduler.split(",")],
        tls=Tls(_absolute(tls_ca), _absolute(tls_cert), _absolute(tls_key)),
        caller_ca=_absolute(caller_ca),
        key_file=_absolute(key_file),
        plaintext=plaintext,
        plaintext_servers=plaintext_servers,
    )
    if write_bootstrap:
        process.write_bootstrap(write_bootstrap, settings, find_token(token, state_dir))
    else:
        process.run(settings, lambda: find_token(token, state_dir), threads)


def _absolute(file: Path | None) -> Path | None:
    return file and file.absolute()
