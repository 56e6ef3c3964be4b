"""What `roost explain` prints for each kind."""

from collections.abc import Iterable, Sequence

from roost.cli import tables
from roost.cli.output import Table, say
from roost.client import Client
from roost.errors import NotFound
from roost.kinds import Kind
from roost_common.words import count, size

_RECENT_EVENTS = 10


def explain(client: Client, kind: Kind, name: str) -> None:
    {Kind.MODEL: _model, Kind.SERVER: _server, Kind.EXPERIMENT: _experiment}[kind](client, name)
    if events := client.events(kind, name):
        say("", "Recent events")
        tables.show_events(events[-_RECENT_EVENTS:])


def _model(client: Client, name: str) -> None:
    explanation = client.explain(name)
    model = explanation.status
    say(f"{model.label} is {model.summary}")
    if explanation.next_retry:
        say(f"The next retry is at {explanation.next_retry.astimezone():%H:%M:%S}.")
    _section(
        "Versions",
        Table("VERSION", "STATE", "SERVER", "SERVING", "TRAFFIC"),
        (
            (each.number, each.state, each.server or "-", each.available_replicas, f"{each.traffic_percent}%")
            for each in model.versions
        ),
    )
    _section(
        "Copies",
        Table("VERSION", "REPLICA", "STATE", "FAILURES", "REASON"),
        (
            (copy.version, f"{copy.server}/{copy.replica}", copy.state, copy.failed_attempts, copy.reason)
            for copy in explanation.copies
        ),
    )
    _section(
        f"Where version {model.version} fits",
        Table("SERVER", "FITS", "REASON"),
        (
            (fit.name if fit is server else f"  {fit.name}", "yes" if fit.fits else "no", fit.reason)
            for server in explanation.servers
            for fit in (server, *server.replicas)
        ),
    )


def _server(client: Client, name: str) -> None:
    server = client.server(name)
    say(f"{server.label} is {server.summary}")
    if server.declared:
        say(f"It is declared with {count(server.expected_replicas, 'replica')}.")
    say("It takes any model that fits." if server.shared else "It takes only the models that name it.")
    _section(
        "Replicas",
        Table("REPLICA", "STATE", "COPIES", "MEMORY", "FREE", "CAPABILITIES", "LABELS"),
        (
            (
                f"{server.name}/{replica.index}",
                replica.admission,
                replica.copies,
                size(replica.memory),
                size(replica.free_memory),
                ",".join(replica.capabilities) or "-",
                ",".join(f"{key}={value}" for key, value in replica.labels.items()) or "-",
            )
            for replica in server.replicas
        ),
    )


def _experiment(client: Client, name: str) -> None:
    experiment = client.experiment(name)
    say(f"{experiment.label} is {experiment.summary}")
    total = sum(experiment.candidates.values()) or 1
    roles = [
        (model, "default" if model == experiment.default else "candidate", f"{100 * weight / total:.3g}%")
        for model, weight in experiment.candidates.items()
    ]
    if experiment.mirror:
        roles.append((experiment.mirror[0], "mirror", f"{experiment.mirror[1]}%"))
    table = Table("MODEL", "ROLE", "SHARE", "STATE", "REASON")
    _section("Models", table, ((*role, *_state_and_reason(client, role[0])) for role in roles))


def _state_and_reason(client: Client, name: str) -> tuple[str, str]:
    try:
        model = client.model(name)
    except NotFound:
        return "-", "no model has this name"
    return model.state, model.reason


def _section(title: str, table: Table, rows: Iterable[Sequence[object]]) -> None:
    if rows := list(rows):
        say("", title)
        table.show(rows)
