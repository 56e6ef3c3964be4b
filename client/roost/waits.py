"""Waiting for a change to take effect. A wait outlasts a restart of the scheduler."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from roost.connection import Connection, Deadline
from roost.errors import NotFound, TimedOut, Unavailable, WaitFailed
from roost.feeds import Feed
from roost.references import replica_selector
from roost.results import Applied, DrainProgress
from roost.statuses import ExperimentStatus, JobStatus, ModelState, ModelStatus, Status
from roost_common.words import count

S = TypeVar("S", bound=Status)
Progress = Callable[[Status], object]


def until(
    feed: Feed[S], names: Iterable[str], is_done: Callable[[S], bool], deadline: Deadline, progress: Progress | None
) -> list[S]:
    """Follows the objects until `is_done` has held for each, and returns their statuses at that moment."""
    pending: dict[str, S | None] = dict.fromkeys(names)
    done: list[S] = []
    if not pending:
        return done
    try:
        for status in feed.changes(list(pending), deadline):
            if status.name not in pending:
                continue
            before, pending[status.name] = pending[status.name], status
            if is_done(status):
                done.append(status)
                del pending[status.name]
            if progress and (before is None or before.summary != status.summary):
                progress(status)
            if not pending:
                break
    except TimedOut as error:
        raise timed_out(deadline, _describe(pending), error) from None
    return done


def timed_out(deadline: Deadline, situation: str, error: TimedOut | None = None) -> TimedOut:
    outage = f" (as last heard; {error})" if error and isinstance(error.__cause__, Unavailable) else ""
    return TimedOut(f"timed out after {deadline.seconds:g} s: {situation}{outage}")


def _describe(pending: dict[str, S | None]) -> str:
    name, status = next(iter(pending.items()))
    first = f"{status.label} is {status.summary}" if status else f"no word of {name}"
    return first + (f" (and {count(len(pending) - 1, 'other')} not ready)" if len(pending) > 1 else "")


def require_alive(status: ModelStatus, version: int) -> None:
    if status.deleted:
        raise WaitFailed(f"{status.label} was deleted before version {version} rolled out")


def has_rolled_out(status: ModelStatus, applied: Applied) -> bool:
    version = applied.version
    require_alive(status, version)
    if status.version != version:
        why = f" ({status.reason})" if status.reason else ""
        raise WaitFailed(f"{status.label}: version {version} was superseded by version {status.version}{why}")
    # While a load is being tried again, the state still tells of the attempt before.
    is_retrying = any(copy.is_coming and copy.reason for copy in status.versions[0].copies)
    if status.state is ModelState.FAILED and not is_retrying:
        raise WaitFailed(f"{status.label} is {status.summary}")
    return status.rolled_out and (not applied.scaled or status.available_replicas == status.wanted_replicas)


def is_active(status: ExperimentStatus) -> bool:
    if status.has_ended:
        raise WaitFailed(f"{status.label} was deleted before it became active")
    return status.state == "Active"


def until_deleted(
    feed: Feed[ModelStatus | JobStatus], names: Iterable[str], deadline: Deadline, progress: Progress | None
) -> None:
    remaining = set(names)
    while remaining:
        try:
            until(feed, sorted(remaining), _is_gone, deadline, progress)
        except NotFound:  # One has ended and been forgotten already.
            remaining &= {status.name for status in feed.all()}
        else:
            return


def _is_gone(status: ModelStatus | JobStatus) -> bool:
    """One that is not deleted has been created again, so the delete is over too."""
    return status.has_ended or not status.deleted


def until_drained(
    connection: Connection, target: str, deadline: Deadline, progress: Callable[[DrainProgress], object] | None
) -> None:
    selector = replica_selector(target)
    connection.check()  # Patience is for a scheduler that goes away, not for one that was never there.
    last = None
    try:
        for message in connection.follow(lambda stubs: stubs.control.Drain, selector, deadline, endless=False):
            before, last = last, DrainProgress.of(message)
            if progress and last != before:
                progress(last)
            if not last.copies_left:
                return
    except TimedOut as error:
        raise timed_out(deadline, _describe_drain(target, last), error) from None
    raise WaitFailed(f"the drain was called off: {_describe_drain(target, last)}")


def _describe_drain(target: str, last: DrainProgress | None) -> str:
    if last is None:
        return f"no word of {target}"
    stranded = [f"; {label} cannot move: {reason}" for label, reason in last.obstacles.items()]
    return f"{target} still holds {last.remainder}{''.join(stranded[:1])}"
