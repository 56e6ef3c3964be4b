"""Relays workers' output from their agents to a reader, no faster than it reads."""

import asyncio
from collections.abc import AsyncIterator

from roost_proto import control_pb2, link_pb2
from roost_scheduler.api import jobs
from roost_scheduler.api.errors import Unavailable
from roost_scheduler.core.jobs.objects import ENDED, RESERVED, Job, Worker
from roost_scheduler.core.outcome import Rejected
from roost_scheduler.engine import Engine

RECONNECT_SECONDS = 1


async def read(engine: Engine, name: str) -> AsyncIterator[control_pb2.LogChunk]:
    for worker in jobs.require(engine.state, name).latest_workers:
        if worker.stage is not RESERVED:
            async for chunk in _output(engine, worker, follow=False):
                yield chunk


async def follow(engine: Engine, name: str) -> AsyncIterator[control_pb2.LogChunk]:
    job = jobs.require(engine.state, name)
    chunks: asyncio.Queue[control_pb2.LogChunk | None] = asyncio.Queue(maxsize=1)
    following = asyncio.create_task(_follow_attempts(engine, job, chunks))
    try:
        while (chunk := await chunks.get()) is not None:
            yield chunk
        await following
    finally:
        following.cancel()


async def _follow_attempts(engine: Engine, job: Job, chunks: asyncio.Queue[control_pb2.LogChunk | None]) -> None:
    async def relay(worker: Worker) -> None:
        async for chunk in _output(engine, worker, follow=True):
            await chunks.put(chunk)

    followed: set[Worker] = set()
    try:
        with engine.jobs.subscribe({}, only={job.name}) as changes:
            async with asyncio.TaskGroup() as relays:
                while True:
                    started = {worker for worker in job.latest_workers if worker.stage is not RESERVED}
                    for worker in started - followed:
                        relays.create_task(relay(worker))
                    followed = started
                    if job.run.result or job.deleted:
                        break
                    await changes.take(1)
    except* Rejected as errors:
        await chunks.put(None)
        raise errors.exceptions[0] from None
    await chunks.put(None)


async def _output(engine: Engine, worker: Worker, *, follow: bool) -> AsyncIterator[control_pb2.LogChunk]:
    source, offset, is_away = f"worker {worker.rank}", 0, False
    while True:
        try:
            if (session := engine.session_of(worker.replica)) is None:
                raise Unavailable(f"{worker.replica} is not connected")
            answer = await session.ask(link_pb2.LogRequest(worker=worker.id, follow=follow, offset=offset))
        except Rejected:
            if not is_away:
                yield control_pb2.LogChunk(source=source, problem=f"{worker.replica} is not connected")
            if not follow or worker.stage is ENDED:
                return
            is_away = True
            await asyncio.sleep(RECONNECT_SECONDS)
            continue
        offset, is_away = answer.next_offset, False
        if answer.data:
            yield control_pb2.LogChunk(source=source, data=answer.data)
        if answer.end:
            return
