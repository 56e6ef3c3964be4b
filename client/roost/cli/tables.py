"""The table of each kind, and of events."""

from collections.abc import Iterable, Sequence

from roost.cli.output import Table
from roost.kinds import Kind
from roost.results import Event
from roost.statuses import ExperimentStatus, JobStatus, ModelStatus, Replica, ServerStatus, Status
from roost_common.words import size

RESOURCES = ("FREE GPUS", "FREE CPUS", "WORKERS")  # Shown only where there are any.
HEADINGS = {
    Kind.MODEL: ("NAME", "STATE", "READY", "VERSION", "SERVER", "REASON"),
    Kind.SERVER: ("NAME", "STATE", "READY", "COPIES", "MEMORY", "FREE", *RESOURCES, "REASON"),
    Kind.EXPERIMENT: ("NAME", "STATE", "CANDIDATES", "DEFAULT", "MIRROR", "REASON"),
    Kind.JOB: ("NAME", "STATE", "ACTIVE", "RUN", "ATTEMPT", "REASON"),
}


def row(status: Status) -> tuple[object, ...]:
    return (status.name, status.state, *_particulars(status), status.reason)


def _particulars(status: Status) -> tuple[object, ...]:
    match status:
        case ModelStatus():
            return f"{status.available_replicas}/{status.wanted_replicas}", status.version, status.server or "-"
        case ServerStatus(replicas=replicas):
            return (
                f"{len(replicas)}/{status.expected_replicas}",
                sum(replica.copies for replica in replicas),
                size(sum(replica.memory for replica in replicas)),
                size(sum(replica.free_memory for replica in replicas)),
                *resources(replicas),
            )
        case ExperimentStatus():
            return (
                ",".join(f"{name}={weight}" for name, weight in status.candidates.items()) or "-",
                status.default or "-",
                "{}={}%".format(*status.mirror) if status.mirror else "-",
            )
        case JobStatus():
            return f"{status.active}/{status.wanted}", status.run, status.attempt
    raise NotImplementedError(status.kind)


def resources(replicas: Sequence[Replica]) -> tuple[object, ...]:
    """The cells under RESOURCES. Only workers book CPUs, so only replicas that run jobs count there."""
    gpus = [gpu for replica in replicas for gpu in replica.gpus]
    workshops = [replica for replica in replicas if replica.runs_jobs]
    free_cpus, cpus = sum(each.free_cpus for each in workshops), sum(each.cpus for each in workshops)
    return (
        f"{sum(gpu.free_memory == gpu.memory for gpu in gpus)}/{len(gpus)}" if gpus else "-",
        f"{free_cpus:g}/{cpus:g}" if workshops else "-",
        sum(replica.workers for replica in workshops) if workshops else "-",
    )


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
