"""The errors that callers get, and their gRPC codes."""

from grpc import StatusCode

from roost_scheduler.core.outcome import Conflict, Invalid, OverLimit, Rejected, Unknown


class Unavailable(Rejected):
    """Worth trying again."""


class Unsupported(Rejected):
    pass


class Displaced(Rejected):
    pass


CODES = {
    Invalid: StatusCode.INVALID_ARGUMENT,
    Unknown: StatusCode.NOT_FOUND,
    Conflict: StatusCode.FAILED_PRECONDITION,
    OverLimit: StatusCode.RESOURCE_EXHAUSTED,
    Unavailable: StatusCode.UNAVAILABLE,
    Unsupported: StatusCode.UNIMPLEMENTED,
    Displaced: StatusCode.ABORTED,
}
