"""`roost infer`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import output
from roost.cli.arguments import name_argument
from roost.cli.connected import TIMEOUT, Timeout, connected
from roost.cli.options import examples
from roost.errors import InvalidRequest
from roost.kinds import Kind
from roost_common.addresses import DEFAULT_GATEWAY

if TYPE_CHECKING:
    from roost.client import Client

commands = typer.Typer()


@commands.command(
    epilog=examples("roost infer iris '[[5.1, 3.5, 1.4, 0.2]]'", "roost infer trial.experiment @request.json"),
)
@connected
def infer(
    client: "Client",
    model: Annotated[str, name_argument("A model, or NAME.experiment.", Kind.MODEL)],
    request: Annotated[
        str,
        typer.Argument(
            metavar="JSON|@FILE", help="An Open Inference Protocol request, or an array of rows. @- is standard input."
        ),
    ],
    gateway: Annotated[
        str | None,
        typer.Option(envvar="ROOST_GATEWAY", metavar="ADDR", show_default=DEFAULT_GATEWAY, help="The gateway."),
    ] = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Send a request to a model, and print its reply."""
    output.relay(_lines(client.infer(model, _read_json(request), timeout=timeout)))


def _lines(reply: dict[str, object]) -> list[str]:
    """JSON with a line for each field and each tensor, where indenting would give one to each number."""
    import json

    def shown(value: object) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"    {json.dumps(each)}" for each in value) + "\n  ]"
        return json.dumps(value)

    fields = ",\n".join(f"  {json.dumps(key)}: {shown(value)}" for key, value in reply.items())
    return ["{", *fields.splitlines(), "}"]


def _read_json(argument: str) -> object:
    import json

    file = argument[1:] if argument.startswith("@") else None
    try:
        if file is None:
            return json.loads(argument)
        return json.loads(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise InvalidRequest(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        hint = "" if file else "; for a file, write @FILE"
        raise InvalidRequest(f"{file or 'the request'} is not JSON: {error}{hint}") from None
