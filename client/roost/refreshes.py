"""Checks whether models' URIs hold new content, and sees through the checks that cannot be made at once."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from roost import waits
from roost.connection import Connection, Deadline
from roost.errors import CheckFailed, TimedOut, Unavailable
from roost.feeds import Models
from roost.patience import within
from roost.references import UPLOAD_SCHEME, first_of
from roost.results import Applied, Check
from roost.statuses import ModelStatus
from roost_proto import control_pb2 as pb

_RETRY_SECONDS = 0.5


def check(connection: Connection, models: list[Applied], deadline: Deadline, uris: Mapping[str, str]) -> list[Applied]:
    """The same results, with what each URI turned out to hold. A load that failed is tried again."""
    if not models:
        return []
    request = pb.RefreshRequest(models=[each.name for each in models])
    try:
        answers = connection.call(within(deadline, lambda stubs: stubs.control.Refresh), request).results
    except TimedOut as error:
        raise waits.timed_out(deadline, f"still looking for new content for {first_of(models)}", error) from None
    return [
        replace(model, check=Check.UPLOADED)
        if uris.get(model.name, "").startswith(UPLOAD_SCHEME)
        else _revised(model, answer)
        for model, answer in zip(models, answers, strict=True)
    ]


def _revised(model: Applied, answer: pb.Refreshed) -> Applied:
    if answer.applied.change == pb.Applied.CHANGED:
        return replace(model, change="changed", version=answer.applied.version, check=Check.NEW_CONTENT, problem="")
    if answer.too_early:
        return replace(model, check=Check.TOO_EARLY, problem="its first load is under way, perhaps of older content")
    if answer.no_agent:
        return replace(model, check=Check.NO_AGENT, problem=answer.problem)
    return replace(model, check=Check.FAILED if answer.problem else Check.SAME_CONTENT, problem=answer.problem)


def raise_failures(results: Iterable[Applied]) -> None:
    if failed := [each for each in results if each.check is Check.FAILED]:
        raise CheckFailed(f"cannot look for new content for {first_of(failed)}: {failed[0].problem}")


def see_through(
    connection: Connection, models: list[Applied], deadline: Deadline, progress: waits.Progress | None
) -> list[Applied]:
    """Repeats each check that is still owed until it has been made. It outlasts a restart of the scheduler."""
    results = {each.name: each for each in models}
    while owed := [each for each in results.values() if each.is_check_owed]:
        early = (each.name for each in owed if each.check is Check.TOO_EARLY)
        waits.until(Models(connection), early, _first_load_is_over, deadline, progress)
        with suppress(Unavailable):
            owed = check(connection, owed, deadline, {})
            results |= {each.name: each for each in owed}
        raise_failures(owed)
        if owed := [each for each in owed if each.is_check_owed]:
            if deadline.left is not None and deadline.left <= _RETRY_SECONDS:
                situation = f"cannot yet look for new content for {first_of(owed)}: {owed[0].problem}"
                raise waits.timed_out(deadline, situation)
            time.sleep(_RETRY_SECONDS)
    return list(results.values())


def _first_load_is_over(status: ModelStatus) -> bool:
    waits.require_alive(status, status.version)
    newest = status.versions[0]
    return bool(newest.fingerprint) or not any(copy.is_coming for copy in newest.copies)
