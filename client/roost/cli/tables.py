"""The table of each kind, and of events."""

from collections.abc import Iterable, Mapping, Sequence

from roost.cli.output import Table
from roost.kinds import Kind
from roost.results import Event
from roost.statuses import ExperimentStatus, JobStatus, ModelStatus, Replica, ServerStatus, Status
from roost_common.words import size

RESOURCES = ("FREE GPUS", "FREE CPUS", "WORKERS")  # Shown only where there are any.
OPTIONAL = (*RESOURCES, "SERVING")
_PARTICULARS = {
    Kind.MODEL: ("READY", "VERSION", "SERVING", "SERVER"),
    Kind.SERVER: ("READY", "COPIES", "MEMORY", "FREE", *RESOURCES),
    Kind.EXPERIMENT: ("CANDIDATES", "DEFAULT", "MIRROR"),
    Kind.JOB: ("ACTIVE", "RUN", "ATTEMPT"),
}
_WIDE = {
    Kind.MODEL: ("REPLICAS", "BOOKED EACH", "FINGERPRINT", "URI"),
    Kind.SERVER: ("CAPABILITIES",),
    Kind.EXPERIMENT: (),
    Kind.JOB: ("REPLICAS", "STARTED"),
}


def headings(kind: Kind, *, wide: bool = False) -> tuple[str, ...]:
    extras = (*_WIDE[kind], "NAMESPACE", "LABELS") if wide else ()
    return "NAME", "STATE", *_PARTICULARS[kind], *extras, "REASON"


def row(status: Status, *, wide: bool = False) -> tuple[object, ...]:
    extras = (*_wide(status), status.namespace, pairs(status.labels)) if wide else ()
    return status.name, status.state, *_particulars(status), *extras, status.reason


def pairs(values: Mapping[str, object]) -> str:
    return ",".join(f"{key}={value}" for key, value in values.items()) or "-"


def fingerprint(text: str) -> str:
    """Enough of it to tell two contents apart."""
    return text.rpartition(":")[2][:12] or "-"


def _serving(model: ModelStatus) -> str:
    """Said only while an older version takes traffic, so that a failed update does not read as an outage."""
    routed = [each for each in model.versions if each.traffic_percent]
    if all(each.number == model.version for each in routed):
        return "-"
    return ", ".join(f"version {each.number} ({each.traffic_percent}%)" for each in reversed(routed))


def _wide(status: Status) -> tuple[object, ...]:
    match status:
        case ModelStatus(versions=[newest, *_]):
            return (
                ",".join(f"{newest.server}/{copy.replica}" for copy in newest.copies) or "-",
                size(status.booked_memory) if status.booked_memory else "-",
                fingerprint(newest.fingerprint),
                status.uri or "-",
            )
        case ServerStatus():
            return (
                ",".join(sorted({word for each in status.replicas for word in each.capabilities if "==" not in word}))
                or "-",
            )
        case JobStatus():
            replicas = ",".join(dict.fromkeys(worker.replica for worker in status.workers))
            return replicas or "-", f"{status.start_time.astimezone():%Y-%m-%d %H:%M:%S}"
    return ()


def _particulars(status: Status) -> tuple[object, ...]:
    match status:
        case ModelStatus():
            ready = f"{status.available_replicas}/{status.wanted_replicas}"
            return ready, status.version, _serving(status), status.server or "-"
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
                pairs(status.candidates),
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
    Table("TIME", "TYPE", "OBJECT", "REASON", "BY", "MESSAGE", optional=["BY"]).show(
        (
            f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}",
            "Warning" if event.warning else "Normal",
            f"{event.kind}/{event.name}" if event.kind else "-",
            event.reason,
            event.by or "-",
            event.message,
        )
        for event in events
    )
