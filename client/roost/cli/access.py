"""`roost token`, `roost certificate` and `roost join`: who may call the scheduler."""

from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roost.cli import options, output
from roost.cli.connected import with_connection
from roost.cli.options import examples
from roost.errors import InvalidRequest, NotFound
from roost_common import limits
from roost_common.roles import Grant, Role

if TYPE_CHECKING:
    from roost.connection import Connection

commands = typer.Typer()
tokens = typer.Typer()
commands.add_typer(tokens, name="token")

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="What events and `roost token list` call it.")]
Server = Annotated[str, typer.Option("--server", metavar="NAME", help="The only server that an agent may speak for.")]
Authority = Annotated[
    Path | None,
    typer.Option(
        "--dir", envvar="ROOST_TLS_DIR", metavar="DIR", help="The authority. By default, tls/ in the state folder."
    ),
]


@tokens.callback(invoke_without_command=True, epilog=examples("roost token", "roost token create ci --role deployer"))
def token(context: typer.Context, token: options.Token = None, state_dir: options.StateDir = None) -> None:
    """Print your token, or create, list and revoke named ones."""
    from roost_common.tokens import find_token, token_path

    if context.invoked_subcommand:
        # Otherwise these flags would be ignored when they come before the subcommand.
        context.default_map = {context.invoked_subcommand: {"token": token, "state_dir": state_dir}}
    elif found := find_token(token, state_dir):
        output.say(found)
    else:
        raise NotFound(f"there is no token in {token_path(state_dir)}: a scheduler makes one when it first starts")


@tokens.command(epilog=examples("roost token create pool-0 --role agent --server pool"))
@with_connection
def create(
    connection: "Connection",
    name: TokenName,
    role: Annotated[Role, typer.Option(help="What its holder may do.")],
    server: Server = "",
) -> None:
    """Make a token and print it. It cannot be shown again."""
    output.say(_create_token(connection, name, Grant.checked(role, server)))


@tokens.command("list", epilog=examples("roost token list"))
@with_connection
def list_tokens(connection: "Connection") -> None:
    """Show the named tokens, without their secrets."""
    from roost_proto import access_pb2

    found = connection.call(lambda stubs: stubs.access.ListTokens, access_pb2.ListTokensRequest()).tokens
    output.Table("NAME", "ROLE", "SERVER", "CREATED", "BY").show(
        (
            each.name,
            each.role,
            each.server or "-",
            f"{each.created.ToDatetime(UTC).astimezone():%Y-%m-%d %H:%M:%S}",
            each.created_by or "-",
        )
        for each in found
    )


@tokens.command(epilog=examples("roost token revoke ci"))
@with_connection
def revoke(connection: "Connection", name: TokenName) -> None:
    """End a token, and every stream that it has open."""
    from roost_proto import access_pb2

    connection.call_once(lambda stubs: stubs.access.RevokeToken, access_pb2.RevokeTokenRequest(name=_checked(name)))
    output.say(f"token/{name} revoked")


@commands.command(
    epilog=examples("roost certificate scheduler --host roost.internal", "roost certificate alice --role deployer"),
)
def certificate(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Whose it is. It goes in NAME.pem and NAME.key.")],
    host: Annotated[
        list[str] | None,
        typer.Option("--host", metavar="HOST", help="A name or address at which its holder is called. Repeatable."),
    ] = None,
    role: Annotated[Role | None, typer.Option(help="Let it stand in for a token with this role.")] = None,
    server: Server = "",
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long it is valid.")] = 365,
    folder: Authority = None,
    state_dir: options.StateDir = None,
) -> None:
    """Issue or renew a certificate. The first one also makes a private authority, whose trust root is ca.pem."""
    from roost_common import authority
    from roost_common.folders import claim

    if _checked(name) == authority.ROOT_NAME:
        raise InvalidRequest(f"{name!r} is the authority's own name: choose another")
    if server and not role:
        raise InvalidRequest("--server needs --role agent")
    folder, grant = _authority(folder, state_dir), Grant.checked(role, server) if role else None
    with claim(folder, "authority's folder"):
        is_new = not any(path.exists() for path in authority.paths(folder, authority.ROOT_NAME))
        root = authority.new_root() if is_new else authority.load_root(folder)
        if not (host or grant):  # A renewal, if there is one to renew.
            host, grant = authority.terms_of(authority.paths(folder, name)[0])
        issued = authority.issue(root, name, hosts=host or (), grant=grant, days=days)
        if is_new:
            _save(root, authority.paths(folder, authority.ROOT_NAME))
        _save(issued, authority.paths(folder, name))


@commands.command(epilog=examples("roost join gpu --replica 2"))
@with_connection
def join(
    connection: "Connection",
    server: Annotated[str, typer.Argument(metavar="SERVER", help="The server that the machine will be a replica of.")],
    replica: Annotated[int, typer.Option(metavar="N", min=0, max=limits.REPLICAS - 1, help="Which replica.")] = 0,
    certify: Annotated[
        bool, typer.Option("--certificate", help="Carry a certificate too, as it always does under mutual TLS.")
    ] = False,
    folder: Authority = None,
) -> None:
    """Print the command that adds a machine, with the address, the trust root and a new agent's token."""
    from roost.cli.invitations import Invitation

    invitation = Invitation(_checked(server), replica, connection.addresses)
    if connection.tls.ca:
        invitation.trust(connection.tls.ca)
    elif certify:
        raise InvalidRequest("--certificate needs a scheduler that uses TLS, and its --tls-ca")
    if certify or connection.tls.cert:
        invitation.certify(_authority(folder, connection.state_dir))
    output.say(invitation.command(_create_token(connection, invitation.name, Grant(Role.AGENT, server))))
    if all(address.is_loopback for address in connection.addresses):
        output.complain("warning", "no other machine can reach a loopback address: give --scheduler one that it can")


def _create_token(connection: "Connection", name: str, grant: Grant) -> str:
    from roost_proto import access_pb2

    request = access_pb2.CreateTokenRequest(name=_checked(name), role=grant.role, server=grant.server)
    secret: str = connection.call_once(lambda stubs: stubs.access.CreateToken, request).secret
    return secret


def _checked(name: str) -> str:
    if problem := limits.name_problem(name):
        raise InvalidRequest(f"the name {problem}")
    return name


def _authority(folder: Path | None, state_dir: Path | None) -> Path:
    from roost_common.tokens import default_state_dir

    return folder or (state_dir or default_state_dir()) / "tls"


def _save(contents: tuple[bytes, bytes], paths: tuple[Path, Path]) -> None:
    from roost.files import write_privately

    for content, path in zip(contents, paths, strict=True):
        write_privately(path, [content])
    output.say(f"wrote {paths[0]} and {paths[1]}")
