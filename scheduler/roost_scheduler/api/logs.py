"""Relays logs from the agents that keep them to a reader, no faster than it reads."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NamedTuple

from roost_proto import control_pb2, link_pb2
from roost_scheduler.api import jobs, statuses
from roost_scheduler.core.definitions import Kind, ReplicaId
from roost_scheduler.core.jobs.objects import RESERVED
from roost_scheduler.core.outcome import Invalid, Rejected, Unknown
from roost_scheduler.engine import Engine
from roost_scheduler.engine.errors import Unavailable
from roost_scheduler.engine.feeds import Feed

RECONNECT_SECONDS = 1

_Chunks = asyncio.Queue[control_pb2.LogChunk | None]
_Positions = Mapping[str, control_pb2.LogPosition]


class _Source(NamedTuple):
    label: str
    replica: ReplicaId
    worker: int = 0
    model: str = ""


class _Subject(NamedTuple):
    feed: Feed[Any]
    sources: Callable[[], list[_Source]]  # As things stand now.
    is_over: Callable[[], bool]


async def read(engine: Engine, kind: Kind, name: str) -> AsyncIterator[control_pb2.LogChunk]:
    for source in _subject(engine, kind, name).sources():
        async for chunk in _output(engine, source, follow_while=None):
            yield chunk


async def follow(
    engine: Engine, kind: Kind, name: str, resume: _Positions | None = None
) -> AsyncIterator[control_pb2.LogChunk]:
    chunks: _Chunks = asyncio.Queue(maxsize=1)
    following = asyncio.create_task(_follow_sources(engine, name, _subject(engine, kind, name), resume or {}, chunks))
    try:
        while (chunk := await chunks.get()) is not None:
            yield chunk
        await following
    finally:
        following.cancel()


def _subject(engine: Engine, kind: Kind, name: str) -> _Subject:
    state = engine.state
    if kind is Kind.JOB:
        job = jobs.require(state, name)
        return _Subject(
            engine.jobs,
            lambda: [
                _Source(f"worker {each.rank}", each.replica, each.id)
                for each in job.latest_workers
                if each.stage is not RESERVED
            ],
            lambda: job.deleted or job.run.result is not None,
        )
    if kind is Kind.MODEL:
        statuses.require_known(state, name)
        return _Subject(engine.models, lambda: _model_sources(engine, name), lambda: name not in state.models)
    if kind is not Kind.SERVER:
        raise Invalid("object.kind: only models, servers and jobs have logs")
    if (server := state.fleet.servers.get(name)) is None:
        raise Unknown(kind, name)
    return _Subject(
        engine.servers,
        lambda: [_Source(str(each), each) for each in sorted(state.fleet.replicas) if each.server == server.name],
        lambda: False,
    )


def _model_sources(engine: Engine, name: str) -> list[_Source]:
    """The replicas that hold it, have tried to, or held it until it went to sleep."""
    model = engine.state.models.get(name)
    versions = model.versions if model else []
    replicas = {copy.replica.id for version in versions for copy in version.copies}
    replicas.update(each for version in versions for each in version.cached_on)
    return [_Source(str(replica), replica, model=name) for replica in sorted(replicas)]


async def _follow_sources(engine: Engine, name: str, subject: _Subject, resume: _Positions, chunks: _Chunks) -> None:
    async def relay(source: _Source) -> None:
        position = resume.get(source.label)
        offset = position.offset if position and position.worker == source.worker else 0
        async for chunk in _output(
            engine, source, lambda: source in subject.sources() and not subject.is_over(), offset
        ):
            await chunks.put(chunk)

    relays: dict[_Source, asyncio.Task[None]] = {}
    try:
        with subject.feed.subscribe({}, only={name}) as changes:
            async with asyncio.TaskGroup() as group:
                while True:
                    sources = subject.sources()
                    relays = {source: task for source, task in relays.items() if source in sources or not task.done()}
                    relays |= {source: group.create_task(relay(source)) for source in sources if source not in relays}
                    if subject.is_over():
                        break
                    await changes.take(1)
                for source, task in relays.items():
                    if not source.worker:  # Only a worker's log has an end to wait for.
                        task.cancel()
    except* Rejected as errors:
        await chunks.put(None)
        raise errors.exceptions[0] from None
    await chunks.put(None)


async def _output(
    engine: Engine, source: _Source, follow_while: Callable[[], bool] | None, offset: int = 0
) -> AsyncIterator[control_pb2.LogChunk]:
    """`follow_while` says whether an agent that has gone away is still worth waiting for."""
    is_away = False
    while True:
        question = link_pb2.LogRequest(
            worker=source.worker, model=source.model, follow=bool(follow_while), offset=offset
        )
        try:
            answer = await _ask(engine, source.replica, question)
        except Rejected as rejection:
            if not is_away:
                yield control_pb2.LogChunk(source=source.label, problem=str(rejection))
            if not (follow_while and follow_while()):
                return
            is_away = True
            await asyncio.sleep(RECONNECT_SECONDS)
            continue
        offset, is_away = answer.next_offset, False
        if answer.data:
            position = control_pb2.LogPosition(worker=source.worker, offset=offset)
            yield control_pb2.LogChunk(source=source.label, data=answer.data, position=position)
        if answer.end:
            return


async def _ask(engine: Engine, replica: ReplicaId, question: link_pb2.LogRequest) -> link_pb2.LogData:
    if (session := engine.session_of(replica)) is None:
        raise Unavailable(f"{replica} is not connected")
    if not (question.worker or engine.state.fleet.replicas[replica].profile.knows_content):
        raise Unavailable(f"the agent of {replica} keeps no logs")
    return (await session.ask(question)).log
