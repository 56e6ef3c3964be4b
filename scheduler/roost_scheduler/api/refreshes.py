"""Has agents look at what models' URIs hold now, and tells the core what they found."""

import asyncio
from collections.abc import Sequence

from roost_proto import link_pb2
from roost_scheduler.api import link_messages, validation
from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.events import Finding, Refresh
from roost_scheduler.core.models import catalog
from roost_scheduler.core.models.objects import COMING, Version
from roost_scheduler.core.outcome import Applied, Rejected, Unknown
from roost_scheduler.core.placement.filters import unsuitable
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State
from roost_scheduler.engine import Engine

AT_ONCE = 64


async def refresh(engine: Engine, names: Sequence[str]) -> list[tuple[Applied, str, bool]]:
    """For each model: what came of it, why it could not be checked, and whether its first load is still to tell."""
    versions = [_newest(engine.state, name) for name in names]
    findings = {version: Finding(version.name, version.number, None) for version in versions}
    problems = dict.fromkeys(versions, "")
    unchecked = iter([each for each in findings if each.content and not each.definition.spec.upload])

    async def check_some() -> None:
        for version in unchecked:
            findings[version], problems[version] = await _inspect(engine, version)

    await asyncio.gather(*(check_some() for _ in range(AT_ONCE)))
    early = {each for each in versions if not each.content and any(copy.phase in COMING for copy in each.copies)}
    results = await engine.submit(Refresh(tuple(findings[version] for version in versions)))
    return [(result, problems[version], version in early) for result, version in zip(results, versions, strict=True)]


def _newest(state: State, name: str) -> Version:
    if (model := catalog.current(state, name)) is None:
        raise Unknown(Kind.MODEL, name)
    return model.newest


async def _inspect(engine: Engine, version: Version) -> tuple[Finding, str]:
    nothing = Finding(version.name, version.number, None)
    replica = _inspector(engine.state, version)
    if replica is None or (session := engine.session_of(replica.id)) is None:
        return nothing, "no agent that could load it is connected, to look at its URI"
    question = link_pb2.Inspection(name=version.name)
    question.spec.MergeFromString(version.definition.spec.content)
    link_messages.fill_content(question.known, version.content)
    try:
        answer = (await session.ask(question)).finding
    except Rejected:
        return nothing, f"{replica.id} left while it was looking at the URI"
    return nothing._replace(content=link_messages.to_content(answer.content)), validation.error_text(answer.error)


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
