"""roost.v1.Control: what Roost adds to the model API."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from itertools import starmap

from roost_common import limits
from roost_proto import control_pb2 as pb
from roost_proto import scheduler_pb2
from roost_scheduler.api import (
    batches,
    drains,
    experiments,
    jobs,
    logs,
    models,
    refreshes,
    servers,
    statuses,
    uploads,
    validation,
)
from roost_scheduler.api.batches import Item
from roost_scheduler.core import events
from roost_scheduler.core.definitions import Admission, Definition, Kind
from roost_scheduler.core.models.catalog import last_version
from roost_scheduler.core.outcome import Applied, Change, Invalid, Note, Rejected
from roost_scheduler.core.rehearsal import Rehearsal
from roost_scheduler.engine import Engine
from roost_scheduler.engine.dry_runs import DryRuns
from roost_scheduler.engine.errors import Unavailable
from roost_scheduler.engine.feeds import Feed, Trace
from roost_scheduler.store import backups
from roost_scheduler.store.database import StoreError

DRAIN_REPORT_SECONDS = 0.1
CHUNK_BYTES = 2**20
OBJECTS_PER_TURN = 400  # Of the event loop.

_WIRE_KINDS = {kind: pb.Kind.Value(kind.name) for kind in Kind}
_KINDS = {number: kind for kind, number in _WIRE_KINDS.items()}
_CHANGES = {change: pb.Applied.Change.Value(change.name) for change in Change}


class ControlService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._dry_runs = DryRuns(engine)
        self._turn = asyncio.Lock()

    async def Apply(self, request: pb.ApplyRequest) -> pb.ApplyResponse:
        validation.few_enough("objects", request.objects, limits.BATCH_OBJECTS)
        try:
            event = events.Apply(await _definitions(request, self._turn), request.rerun)
            if request.dry_run:
                return _forecast_response(await self._dry_runs.rehearse(event))
            uploads.of(self._engine).require(event.definitions)
            results = await self._engine.submit(event)
        except Rejected as rejection:
            if rejection.position is not None:
                rejection.args = (f"objects[{rejection.position}]: {rejection}",)
            raise
        return _apply_response(results)

    async def Delete(self, request: pb.DeleteRequest) -> pb.DeleteResponse:
        validation.few_enough("objects", request.objects, limits.BATCH_OBJECTS)
        objects = tuple((_kind(each), validation.name("objects.name", each.name)) for each in request.objects)
        namespaces = tuple(each.namespace for each in request.objects) if request.check_namespaces else ()
        await self._engine.submit(events.Delete(objects, namespaces))
        return pb.DeleteResponse()

    async def Scale(self, request: pb.ScaleRequest) -> pb.Applied:
        replicas = validation.at_most("replicas", request.replicas, limits.REPLICAS)
        [result] = await self._engine.submit(events.Scale(validation.name("model", request.model), replicas))
        return _applied(result)

    async def Refresh(self, request: pb.RefreshRequest) -> pb.RefreshResponse:
        validation.few_enough("models", request.models, limits.BATCH_OBJECTS)
        results = await refreshes.refresh(self._engine, request.models)
        return pb.RefreshResponse(
            results=(
                pb.Refreshed(
                    applied=_applied(each), problem=check.problem, too_early=check.too_early, no_agent=check.no_agent
                )
                for each, check in results
            )
        )

    async def Rollback(self, request: pb.RollbackRequest) -> pb.Applied:
        [result] = await self._engine.submit(events.Rollback(validation.name("model", request.model)))
        return _applied(result)

    async def GetModels(self, request: pb.GetModelsRequest) -> AsyncIterator[pb.ModelBatch]:
        validation.few_enough("names", request.names, limits.BATCH_OBJECTS)
        for name in request.names:
            statuses.require_known(self._engine.state, name)
        state = self._engine.state
        selected = {name: last_version(state, name) for name in request.names or sorted(state.models)}

        def status(name: str, version: int) -> scheduler_pb2.ModelStatusResponse:
            return statuses.model_status(self._engine.state, name, version)

        async with aclosing(_statuses(self._engine.models, selected, request, status)) as found:
            async for batch in found:
                yield pb.ModelBatch(models=batch)

    async def GetJobs(self, request: pb.GetJobsRequest) -> AsyncIterator[pb.JobBatch]:
        validation.few_enough("names", request.names, limits.BATCH_OBJECTS)
        engine = self._engine
        selected = {name: jobs.require(engine.state, name) for name in request.names} or jobs.visible(engine.state)
        found = _statuses(engine.jobs, selected, request, lambda _, job: jobs.job_status(engine.state, job))
        async with aclosing(found):
            async for batch in found:
                yield pb.JobBatch(jobs=batch)

    async def Suspend(self, request: pb.SuspendRequest) -> pb.Applied:
        [result] = await self._engine.submit(events.Suspend(validation.name("job", request.job), request.suspend))
        return _applied(result)

    def Logs(self, request: pb.LogsRequest) -> AsyncIterator[pb.LogChunk]:
        subject = self._engine, _kind(request.object), request.object.name
        return logs.follow(*subject, request.resume) if request.follow else logs.read(*subject)

    async def Explain(self, request: pb.ExplainRequest) -> pb.Explanation:
        if request.HasField("job"):
            return jobs.explanation(self._engine.state, validation.name("job", request.job))
        return statuses.explanation(self._engine.state, validation.name("model", request.model))

    async def GetEvents(self, request: pb.GetEventsRequest) -> pb.EventList:
        kind, name = _kind(request.object) if request.HasField("object") else None, request.object.name
        history = self._engine.state.history
        return pb.EventList(
            events=(_event(note) for note in history if kind in (None, note.kind) and name in ("", note.name))
        )

    async def Cordon(self, request: pb.ReplicaSelector) -> pb.CordonResponse:
        await self._admit(request, Admission.CORDONED)
        return pb.CordonResponse()

    async def Uncordon(self, request: pb.ReplicaSelector) -> pb.CordonResponse:
        await self._admit(request, Admission.OPEN)
        return pb.CordonResponse()

    async def Drain(self, request: pb.ReplicaSelector) -> AsyncIterator[pb.DrainProgress]:
        with self._engine.servers.subscribe({}) as changes:
            await self._admit(request, Admission.DRAINING)
            while (progress := drains.progress(self._engine.state, request)).copies_left:
                yield progress
                # Counting is a pass over the replicas' copies, so it is done once for many changes.
                await asyncio.sleep(DRAIN_REPORT_SECONDS)
                await changes.take(limits.REPLICAS)
            yield progress

    async def Backup(self, _: pb.BackupRequest) -> AsyncIterator[pb.BackupChunk]:
        try:
            file = await asyncio.to_thread(backups.snapshot, self._engine.store.database)
        except StoreError as error:
            raise Unavailable(str(error)) from None
        with file:
            while data := await asyncio.to_thread(file.read, CHUNK_BYTES):
                yield pb.BackupChunk(data=data)

    async def _admit(self, selector: pb.ReplicaSelector, admission: Admission) -> None:
        ordinal = selector.replica if selector.HasField("replica") else None
        await self._engine.submit(events.Admit(validation.name("server", selector.server), ordinal, admission))


async def _definitions(request: pb.ApplyRequest, turn: asyncio.Lock) -> tuple[Definition, ...]:
    definitions = []
    for position, each in enumerate(request.objects):
        try:
            definitions.append(_definition(each))
        except Rejected as rejection:
            rejection.position = position
            raise
        if len(definitions) % OBJECTS_PER_TURN == 0:
            async with turn:  # However many requests there are, only one goes on in each turn.
                await asyncio.sleep(0)
    return tuple(definitions)


def _definition(each: pb.Object) -> Definition:
    match each.WhichOneof("definition"):
        case "model":
            return models.checked_definition(each.model)
        case "server":
            return servers.to_definition(each.server)
        case "experiment":
            return experiments.to_definition(each.experiment)
        case "job":
            return jobs.to_definition(each.job)
    raise Invalid("it is not a model, a server, an experiment or a job")


def _kind(reference: pb.Reference) -> Kind:
    if reference.kind not in _KINDS:
        raise Invalid(f"kind must be one of {', '.join(kind.name for kind in Kind)}")
    return _KINDS[reference.kind]


def _applied(result: Applied) -> pb.Applied:
    return _apply_response([result]).results[0]


def _apply_response(results: list[Applied]) -> pb.ApplyResponse:
    response = pb.ApplyResponse()
    add = response.results.add
    for each in results:
        subject = add(change=_CHANGES[each.change], version=each.version, kept_version=each.kept_version).object
        subject.kind, subject.name = _WIRE_KINDS[each.kind], each.name
    return response


def _event(note: Note) -> pb.Event:
    subject = pb.Reference(kind=_WIRE_KINDS[note.kind], name=note.name) if note.kind else None
    event = pb.Event(object=subject, reason=note.reason, message=note.message, warning=note.warning, by=note.by)
    statuses.set_time(event.time, note.time)
    return event


def _forecast_response(rehearsal: Rehearsal) -> pb.ApplyResponse:
    response = _apply_response(rehearsal.results)
    response.evictions.extend(map(_event, rehearsal.evictions))
    for kind, name, fits, replicas, reason in rehearsal.forecasts:
        subject = pb.Reference(kind=_WIRE_KINDS[kind], name=name)
        response.forecasts.add(object=subject, fits=fits, replicas=replicas, reason=reason)
    return response


async def _statuses(
    feed: Feed[Trace],
    selected: Mapping[str, Trace],
    request: pb.GetModelsRequest | pb.GetJobsRequest,
    status: Callable[[str, Trace], Item],
) -> AsyncGenerator[list[Item]]:
    """The status of each selected object and, for a request that watches, of each that changes."""
    if not request.watch:
        for batch in batches.batched(starmap(status, selected.items())):
            yield batch
        return
    with feed.subscribe(selected, only=set(request.names) or None) as subscription:
        changes = subscription.take_now(batches.ITEMS)
        while True:
            for batch in batches.batched(starmap(status, changes)):
                yield batch
            changes = await subscription.take(batches.ITEMS)
