"""The table of each kind, and of events."""

from collections.abc import Iterable

from roost.cli.output import Table
from roost.kinds import Kind
from roost.results import Event
from roost.statuses import ExperimentStatus, ModelStatus, ServerStatus, Status
from roost_common.words import size

HEADINGS = {
    Kind.MODEL: ("NAME", "STATE", "READY", "VERSION", "SERVER", "REASON"),
    Kind.SERVER: ("NAME", "STATE", "READY", "COPIES", "MEMORY", "FREE", "REASON"),
    Kind.EXPERIMENT: ("NAME", "STATE", "CANDIDATES", "DEFAULT", "MIRROR", "REASON"),
}


def row(status: Status) -> tuple[object, ...]:
    return (status.name, status.state, *_particulars(status), status.reason)


def _particulars(status: Status) -> tuple[object, ...]:
    match status:
        case ModelStatus():
            return f"{status.available_replicas}/{status.replicas}", status.version, status.server or "-"
        case ServerStatus(replicas=replicas):
            return (
                f"{len(replicas)}/{status.expected_replicas}",
                sum(replica.copies for replica in replicas),
                size(sum(replica.memory for replica in replicas)),
                size(sum(replica.free_memory for replica in replicas)),
            )
        case ExperimentStatus():
            return (
                ",".join(f"{name}={weight}" for name, weight in status.candidates.items()) or "-",
                status.default or "-",
                "{}={}%".format(*status.mirror) if status.mirror else "-",
            )
    raise NotImplementedError(status.kind)


def show_events(events: Iterable[Event]) -> None:
    Table("TIME", "TYPE", "OBJECT", "REASON", "MESSAGE").show(
        (
            f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}",
            "Warning" if event.warning else "Normal",
            f"{event.kind}/{event.name}" if event.kind else "-",
            event.reason,
            event.message,
        )
        for event in events
    )
