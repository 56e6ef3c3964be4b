"""What `roost explain` prints for each kind."""

from collections.abc import Iterable
from datetime import datetime

from roost.cli import tables
from roost.cli.output import Table, relay, say, section
from roost.client import Client
from roost.errors import NotFound
from roost.kinds import Kind
from roost.results import Fit, PlacedCopy
from roost_common.words import count, size

_RECENT_EVENTS = 10


def explain(client: Client, kind: Kind, name: str) -> None:
    {Kind.MODEL: _model, Kind.SERVER: _server, Kind.EXPERIMENT: _experiment, Kind.JOB: _job}[kind](client, name)
    if events := client.events(kind, name):
        say("", "Recent events")
        tables.show_events(events[-_RECENT_EVENTS:])


def _model(client: Client, name: str) -> None:
    explanation = client.explain(name)
    model = explanation.status
    say(f"{model.label} is {model.summary}")
    failed = [copy for copy in explanation.copies if copy.failed_attempts]
    if attempts := sum(copy.failed_attempts for copy in failed if copy.version == model.version):
        is_retrying = any(copy.is_coming for copy in failed)
        so_far = f"{count(attempts, 'attempt')} to load version {model.version} failed so far"
        say(f"{so_far}; another is under way." if is_retrying else f"{so_far}.")
    _next_retry(explanation.next_retry)
    section(
        "Versions",
        Table(
            "VERSION",
            "STATE",
            "SERVER",
            "SERVING",
            "TRAFFIC",
            "BOOKED EACH",
            "FINGERPRINT",
            optional=["BOOKED EACH", "FINGERPRINT"],
        ),
        (
            (
                each.number,
                each.state,
                each.server or "-",
                f"{each.available_replicas}/{each.wanted_replicas}",
                f"{each.traffic_percent}%",
                size(each.booked_memory) if each.booked_memory else "-",
                tables.fingerprint(each.fingerprint),
            )
            for each in model.versions
        ),
    )
    section(
        "Copies",
        Table("VERSION", "REPLICA", "STATE", "GPUS", "FAILURES", "REASON", optional=["GPUS"]),
        (
            (
                copy.version,
                f"{copy.server}/{copy.replica}",
                copy.state,
                ",".join(map(str, copy.gpus)) or "-",
                copy.failed_attempts,
                copy.reason,
            )
            for copy in explanation.copies
        ),
    )
    if failed:
        _last_error(max(failed, key=lambda copy: (copy.version, copy.since)))
    _fits(f"Where version {model.version} fits", explanation.servers)


def _last_error(copy: PlacedCopy) -> None:
    say("", f"Last load error, of version {copy.version} on {copy.server}/{copy.replica}")
    relay(f"  {line}" for line in [*copy.reason.splitlines(), *copy.details.splitlines()])


def _job(client: Client, name: str) -> None:
    explanation = client.explain_job(name)
    job = explanation.status
    say(f"{job.label} is {job.summary}")
    say(f"Run {job.run}, attempt {job.attempt}, with {count(job.failures, 'failure')}.")
    _next_retry(explanation.next_retry)
    section(
        "Workers",
        Table("RANK", "GROUP", "REPLICA", "STATE", "EXIT", "REASON"),
        (
            (
                each.rank,
                each.group,
                each.replica,
                each.state,
                "-" if each.exit_code is None else each.exit_code,
                each.reason,
            )
            for each in job.workers
        ),
    )
    _fits("Where a worker fits", explanation.servers)


def _next_retry(time: datetime | None) -> None:
    if time:
        say(f"The next retry is at {time.astimezone():%H:%M:%S}.")


def _fits(title: str, servers: Iterable[Fit]) -> None:
    section(
        title,
        Table("SERVER", "FITS", "REASON"),
        (
            (fit.name if fit is server else f"  {fit.name}", "yes" if fit.fits else "no", fit.reason)
            for server in servers
            for fit in (server, *server.replicas)
        ),
    )


def _server(client: Client, name: str) -> None:
    server = client.server(name)
    say(f"{server.label} is {server.summary}")
    if server.declared:
        say(f"It is declared with {count(server.expected_replicas, 'replica')}.")
    if server.replicas and all(replica.admission != "Open" for replica in server.replicas):
        say(f"It takes no new copies until `roost uncordon {server.name}`.")
    else:
        say("It takes any model that fits." if server.shared else "It takes only the models that name it.")
    section(
        "Replicas",
        Table(
            "REPLICA",
            "STATE",
            "COPIES",
            "MEMORY",
            "FREE",
            *tables.RESOURCES,
            "CAPABILITIES",
            "LABELS",
            optional=tables.RESOURCES,
        ),
        (
            (
                f"{server.name}/{replica.index}",
                replica.admission,
                replica.copies,
                size(replica.memory),
                size(replica.free_memory),
                *tables.resources([replica]),
                ",".join(word for word in replica.capabilities if "==" not in word) or "-",
                tables.pairs(replica.labels),
            )
            for replica in server.replicas
        ),
    )
    section(
        "GPUs",
        Table("REPLICA", "GPU", "MEMORY", "FREE"),
        (
            (f"{server.name}/{replica.index}", index, size(gpu.memory), size(gpu.free_memory))
            for replica in server.replicas
            for index, gpu in enumerate(replica.gpus)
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
    section("Models", table, ((*role, *_state_and_reason(client, role[0])) for role in roles))


def _state_and_reason(client: Client, name: str) -> tuple[str, str]:
    try:
        model = client.model(name)
    except NotFound:
        return "-", "no model has this name"
    return model.state, model.reason
