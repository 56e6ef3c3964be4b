"""Has agents look at what models' URIs hold now, and tells the core what they found."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from roost_proto import link_pb2
from roost_scheduler.api import link_messages, validation
from roost_scheduler.core.definitions import Content, Kind
from roost_scheduler.core.events import Finding, Refresh
from roost_scheduler.core.models import catalog
from roost_scheduler.core.models.objects import COMING, Version
from roost_scheduler.core.outcome import Applied, Rejected, Unknown
from roost_scheduler.core.placement.filters import unsuitable
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State
from roost_scheduler.engine import Engine

AT_ONCE = 64


class Check(NamedTuple):
    """What came of looking at one model's URI."""

    content: Content | None = None
    problem: str = ""
    no_agent: bool = False
    too_early: bool = False


async def refresh(engine: Engine, names: Sequence[str]) -> list[tuple[Applied, Check]]:
    versions = [_newest(engine.state, name) for name in names]
    checks = {each: Check(too_early=_first_load_is_under_way(each)) for each in versions}
    unchecked = iter([each for each in checks if each.content and not each.definition.spec.upload])

    async def check_some() -> None:
        for version in unchecked:
            checks[version] = await _inspect(engine, version)

    await asyncio.gather(*(check_some() for _ in range(AT_ONCE)))
    results = await engine.submit(
        Refresh(tuple(Finding(each.name, each.number, checks[each].content) for each in versions))
    )
    return [(result, checks[version]) for result, version in zip(results, versions, strict=True)]


def _first_load_is_under_way(version: Version) -> bool:
    return not version.content and any(copy.phase in COMING for copy in version.copies)


def _newest(state: State, name: str) -> Version:
    if (model := catalog.current(state, name)) is None:
        raise Unknown(Kind.MODEL, name)
    return model.newest


async def _inspect(engine: Engine, version: Version) -> Check:
    replica = _inspector(engine.state, version)
    if replica is None or (session := engine.session_of(replica.id)) is None:
        return Check(problem="no agent that could load it is connected, to look at its URI", no_agent=True)
    question = link_pb2.Inspection(name=version.name)
    question.spec.MergeFromString(version.definition.spec.content)
    link_messages.fill_content(question.known, version.content)
    try:
        answer = (await session.ask(question)).finding
    except Rejected:
        return Check(problem=f"{replica.id} left while it was looking at the URI", no_agent=True)
    return Check(link_messages.to_content(answer.content), validation.error_text(answer.error))


def _inspector(state: State, version: Version) -> Replica | None:
    """Best is one that has the content, since a path on its own disk means the same to it as before."""
    needs = version.demand.needs
    candidates = [
        *(copy.replica for copy in version.loaded),
        *filter(None, map(state.fleet.replicas.get, version.cached_on)),
    ] or (
        each
        for server in state.fleet.suiting(needs)
        for each in server.replicas.values()
        if not unsuitable(needs, each)
    )
    return next((replica for replica in candidates if replica.profile.knows_content), None)
