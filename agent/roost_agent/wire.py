"""Converts between the link's messages and the reconciler's types."""

from typing import TypeAlias

from roost_agent import reconciler
from roost_agent.reconciler import Content, CopyId, Report, Residence, State
from roost_common import limits
from roost_proto import link_pb2, scheduler_pb2

Assignment: TypeAlias = reconciler.Assignment[scheduler_pb2.Model]

_STATES = {state: link_pb2.CopyState.Value(state.name) for state in State}


def text(words: str, limit: int = limits.ERROR_LENGTH) -> str:
    return words[:limit].encode(errors="replace").decode()  # File names need not be UTF-8.


def read_content(message: link_pb2.Content) -> Content | None:
    return Content(message.fingerprint, message.stamp) if message.fingerprint else None


def content_message(content: Content | None) -> link_pb2.Content | None:
    return link_pb2.Content(fingerprint=content.fingerprint, stamp=content.stamp) if content else None


def read_assignment(message: link_pb2.Assignment) -> Assignment:
    # A part of a message keeps the whole batch in memory for as long as it lives.
    model = scheduler_pb2.Model()
    model.CopyFrom(message.model)
    copy, gpus = CopyId(model.meta.name, message.version), tuple(sorted(message.gpus))
    content = read_content(message.content)
    return reconciler.Assignment(copy, message.ticket, model, message.memory_bytes, message.sized, gpus, content)


def assignment_message(assignment: Assignment) -> link_pb2.Assignment:
    return link_pb2.Assignment(
        model=assignment.model,
        version=assignment.copy.version,
        ticket=assignment.ticket,
        memory_bytes=assignment.memory,
        sized=assignment.sized,
        gpus=assignment.gpus,
        content=content_message(assignment.content),
    )


def holding_message(assignment: Assignment, state: State, residence: Residence) -> link_pb2.Holding:
    return link_pb2.Holding(
        assignment=assignment_message(assignment),
        state=_STATES[state],
        memory_bytes=residence.memory,
        http_port=residence.http_port,
        grpc_port=residence.grpc_port,
        content=content_message(residence.content),
    )


def report_message(report: Report) -> link_pb2.Report:
    return link_pb2.Report(
        name=report.copy.name,
        version=report.copy.version,
        ticket=report.ticket,
        state=_STATES[report.state],
        error=text(report.error),
        memory_bytes=report.residence.memory,
        http_port=report.residence.http_port,
        grpc_port=report.residence.grpc_port,
        content=content_message(report.residence.content),
        details=text(report.diagnosis.details[-limits.TRACEBACK_LENGTH :], limits.TRACEBACK_LENGTH),
        requirements=report.diagnosis.requirements,
    )
