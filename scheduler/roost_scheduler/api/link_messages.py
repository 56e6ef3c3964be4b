"""The messages of Roost's own agent, to and from the core."""

import math

from msgspec.structs import replace

from roost_common import limits
from roost_proto import link_pb2 as pb
from roost_scheduler.api import jobs, models, servers, validation
from roost_scheduler.core.definitions import Content, Profile, Workshop
from roost_scheduler.core.events import (
    Condition,
    Hello,
    Holding,
    Report,
    WorkerCondition,
    WorkerHolding,
    WorkerReport,
)
from roost_scheduler.core.outcome import Invalid, Order, Start, Stop, WorkerOrder
from roost_scheduler.core.routes import Address
from roost_scheduler.engine.sessions import Question

_CONDITIONS = {pb.CopyState.Value(condition.name): condition for condition in Condition}
_WORKER_CONDITIONS = {pb.WorkerReport.State.Value(condition.name): condition for condition in WorkerCondition}
_HELD = (pb.LOADING, pb.LOADED, pb.UNLOADING)


def to_hello(hello: pb.Hello, session: int) -> Hello:
    for field in ("holdings", "workers", "cached"):
        validation.few_enough(field, getattr(hello, field), limits.COPIES_PER_REPLICA)
    return Hello(
        servers.to_replica_id(hello.server, hello.replica),
        session,
        _to_profile(hello),
        servers.distinct([_to_holding(each) for each in hello.holdings]),
        tuple({each.report.worker: _to_worker_holding(each) for each in hello.workers}.values()),
        tuple((validation.name("cached.name", each.name), each.version) for each in hello.cached),
    )


def to_report(report: pb.Report) -> Report:
    if report.state not in _CONDITIONS:
        raise Invalid(f"reports.state {report.state} is not a state of a copy")
    return Report(
        report.name,
        report.version,
        report.ticket,
        _CONDITIONS[report.state],
        validation.error_text(report.error),
        min(report.memory_bytes, limits.MEMORY_BYTES),
        _ports(report),
        to_content(report.content),
        validation.error_text(report.details, limits.TRACEBACK_LENGTH),
        validation.words("reports.requirements", report.requirements, limits.CAPABILITIES),
    )


def to_worker_report(report: pb.WorkerReport) -> WorkerReport:
    if report.state not in _WORKER_CONDITIONS:
        raise Invalid(f"workers.state {report.state} is not a state of a worker")
    has_queue = report.HasField("queue") and math.isfinite(report.queue)
    return WorkerReport(
        report.worker,
        _WORKER_CONDITIONS[report.state],
        report.exit_code,
        validation.error_text(report.error),
        report.master_port,
        min(max(0, report.queue), 10**12) if has_queue else None,
    )


def to_content(content: pb.Content) -> Content | None:
    if not content.fingerprint:
        return None
    return Content(content.fingerprint[: limits.LABEL_LENGTH], content.stamp[: limits.LABEL_LENGTH])


def fill_content(message: pb.Content, content: Content | None) -> None:
    if content:
        message.fingerprint, message.stamp = content.fingerprint, content.stamp


def add_question(message: pb.Orders, number: int, question: Question | None) -> None:
    match question:
        case pb.LogRequest():
            message.log_requests.append(question)
        case pb.Inspection():
            message.inspections.append(question)
        case pb.ContentRequest():
            message.content_requests.append(question)
        case None:
            message.log_cancellations.append(number)


def add_order(message: pb.Orders, order: Order) -> int:
    """Returns about how many bytes that took."""
    definition = order.definition
    if not order.load:
        message.removals.add(name=definition.name, version=order.version, ticket=order.ticket, cache=order.cache)
        return limits.NAME_LENGTH
    assignment = message.assignments.add(
        version=order.version, ticket=order.ticket, memory_bytes=order.memory, sized=order.sized, gpus=order.gpus
    )
    models.fill_model(assignment.model, definition)
    fill_content(assignment.content, order.content)
    return definition.weight


def add_worker_order(message: pb.Orders, order: WorkerOrder) -> int:
    if not isinstance(order, Start):
        (message.stops if isinstance(order, Stop) else message.purges).append(order.worker)
        return 10
    start = message.starts.add(
        worker=order.worker, job=order.job, attempt=order.attempt, rank=order.rank, world_size=order.world_size
    )
    start.group.MergeFromString(order.group.content)
    start.gpus.extend(order.gpus)
    start.master_host, start.master_port = order.master
    return start.ByteSize()


def _to_profile(hello: pb.Hello) -> Profile:
    address = Address(hello.host, hello.http_port, hello.grpc_port)
    validation.few_enough("gpus", hello.gpus, limits.GPUS)
    if not all(hello.gpus):
        raise Invalid("gpus: each must have some memory")
    return replace(
        servers.to_profile(hello.memory_bytes, hello.capabilities, address, hello.shared),
        labels=dict(validation.labels("labels", hello.labels)),
        gpus=tuple(validation.memory("gpus", memory) for memory in hello.gpus),
        workshop=_to_workshop(hello.workshop) if hello.HasField("workshop") else None,
        knows_content=hello.knows_content,
    )


def _to_workshop(workshop: pb.Workshop) -> Workshop:
    (machine,) = validation.words("workshop.machine", [workshop.machine], 1)
    return Workshop(
        validation.at_most("workshop.millicpus", workshop.millicpus, limits.MILLICPUS),
        validation.words("workshop.images", workshop.images, limits.CAPABILITIES),
        servers.to_host(workshop.host),
        machine,
        validation.rate("workshop.lease_seconds", workshop.lease_seconds),
    )


def _to_holding(holding: pb.Holding) -> Holding:
    if holding.state not in _HELD:
        raise Invalid("holdings.state must be LOADING, LOADED or UNLOADING")
    assignment = holding.assignment
    return Holding(
        models.to_definition(assignment.model),
        assignment.version,
        assignment.ticket,
        _CONDITIONS[holding.state],
        holding.memory_bytes,
        tuple(sorted(set(assignment.gpus))),
        _ports(holding),
        to_content(holding.content),
    )


def _to_worker_holding(holding: pb.WorkerHolding) -> WorkerHolding:
    start = holding.start
    return WorkerHolding(to_worker_report(holding.report), jobs.to_group(start.group), tuple(sorted(set(start.gpus))))


def _ports(message: pb.Report | pb.Holding) -> tuple[int, int] | None:
    return servers.to_ports(message.http_port, message.grpc_port) if message.http_port else None
