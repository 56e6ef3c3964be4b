"""Converts between the link's messages and the reconciler's types."""

from typing import TypeAlias

from roost_agent import reconciler
from roost_agent.reconciler import CopyId, Report, State
from roost_common import limits
from roost_proto import link_pb2, scheduler_pb2

Assignment: TypeAlias = reconciler.Assignment[scheduler_pb2.Model]

_STATES = {state: link_pb2.CopyState.Value(state.name) for state in State}


def read_assignment(message: link_pb2.Assignment) -> Assignment:
    # A part of a message keeps the whole batch in memory for as long as it lives.
    model = scheduler_pb2.Model()
    model.CopyFrom(message.model)
    return reconciler.Assignment(CopyId(model.meta.name, message.version), message.ticket, model)


def assignment_message(assignment: Assignment) -> link_pb2.Assignment:
    return link_pb2.Assignment(model=assignment.model, version=assignment.copy.version, ticket=assignment.ticket)


def holding_message(assignment: Assignment, state: State) -> link_pb2.Holding:
    return link_pb2.Holding(assignment=assignment_message(assignment), state=_STATES[state])


def report_message(report: Report) -> link_pb2.Report:
    return link_pb2.Report(
        name=report.copy.name,
        version=report.copy.version,
        ticket=report.ticket,
        state=_STATES[report.state],
        error=report.error[: limits.ERROR_LENGTH].encode(errors="replace").decode(),  # File names need not be UTF-8.
    )
