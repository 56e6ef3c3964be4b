"""roost.v1.Control: what Roost adds to the model API."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import islice

from roost_common import limits
from roost_proto import control_pb2 as pb
from roost_scheduler.api import experiments, models, servers, statuses, validation
from roost_scheduler.api.errors import Unavailable
from roost_scheduler.core import events
from roost_scheduler.core.definitions import Admission, Definition, Kind
from roost_scheduler.core.models.status import status_of
from roost_scheduler.core.objects import FAILED, LOADED
from roost_scheduler.core.outcome import Applied, Conflict, Invalid, Rejected
from roost_scheduler.core.servers.replicas import is_moving
from roost_scheduler.core.state import State
from roost_scheduler.engine import Engine
from roost_scheduler.store import backups
from roost_scheduler.store.sqlite import StoreError

STATUSES_PER_BATCH = 200
STRANDED_SHOWN = 20
DRAIN_REPORT_SECONDS = 0.1
CHUNK_BYTES = 2**20

_KINDS = {pb.Kind.Value(kind.name): kind for kind in Kind}


class ControlService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def Apply(self, request: pb.ApplyRequest) -> pb.ApplyResponse:
        validation.few_enough("objects", request.objects, limits.BATCH_OBJECTS)
        try:
            results = await self._engine.submit(events.Apply(tuple(_definitions(request)), request.dry_run))
        except Rejected as rejection:
            if rejection.position is not None:
                rejection.args = (f"objects[{rejection.position}]: {rejection}",)
            raise
        return pb.ApplyResponse(results=map(_applied, results))

    async def Delete(self, request: pb.DeleteRequest) -> pb.DeleteResponse:
        validation.few_enough("objects", request.objects, limits.BATCH_OBJECTS)
        objects = tuple((_kind(each), validation.name("objects.name", each.name)) for each in request.objects)
        await self._engine.submit(events.Delete(objects))
        return pb.DeleteResponse()

    async def Scale(self, request: pb.ScaleRequest) -> pb.Applied:
        replicas = validation.at_most("replicas", request.replicas, limits.REPLICAS)
        [result] = await self._engine.submit(events.Scale(validation.name("model", request.model), replicas))
        return _applied(result)

    async def Rollback(self, request: pb.RollbackRequest) -> pb.Applied:
        [result] = await self._engine.submit(events.Rollback(validation.name("model", request.model)))
        return _applied(result)

    async def GetModels(self, request: pb.GetModelsRequest) -> AsyncIterator[pb.ModelBatch]:
        validation.few_enough("names", request.names, limits.BATCH_OBJECTS)
        for name in request.names:
            statuses.require_known(self._engine.state, name)
        names = list(request.names) or sorted(self._engine.state.models)
        if not request.watch:
            for start in range(0, len(names), STATUSES_PER_BATCH):
                yield self._batch((name, 0) for name in names[start : start + STATUSES_PER_BATCH])
            return
        with self._engine.models.subscribe(names, only=set(request.names) or None) as subscription:
            yield self._batch(subscription.take_now(STATUSES_PER_BATCH))
            while True:
                yield self._batch(await subscription.take(STATUSES_PER_BATCH))

    async def Explain(self, request: pb.ExplainRequest) -> pb.Explanation:
        return statuses.explanation(self._engine.state, validation.name("model", request.model))

    async def GetEvents(self, request: pb.GetEventsRequest) -> pb.EventList:
        kind, name = _kind(request.object) if request.HasField("object") else None, request.object.name
        response = pb.EventList()
        for note in self._engine.state.history:
            if kind in (None, note.kind) and name in ("", note.name):
                subject = pb.Reference(kind=pb.Kind.Value(note.kind.name), name=note.name)
                event = response.events.add(
                    object=subject, reason=note.reason, message=note.message, warning=note.warning
                )
                statuses.set_time(event.time, note.time)
        return response

    async def Cordon(self, request: pb.ReplicaSelector) -> pb.CordonResponse:
        await self._admit(request, Admission.CORDONED)
        return pb.CordonResponse()

    async def Uncordon(self, request: pb.ReplicaSelector) -> pb.CordonResponse:
        await self._admit(request, Admission.OPEN)
        return pb.CordonResponse()

    async def Drain(self, request: pb.ReplicaSelector) -> AsyncIterator[pb.DrainProgress]:
        await self._admit(request, Admission.DRAINING)
        with self._engine.servers.subscribe() as changes:
            while (progress := _drain_progress(self._engine.state, request)).copies_left:
                yield progress
                # Counting is a pass over the replicas' copies, so it is done once for many changes.
                await asyncio.sleep(DRAIN_REPORT_SECONDS)
                await changes.take(limits.REPLICAS)
            yield progress

    async def Backup(self, _: pb.BackupRequest) -> AsyncIterator[pb.BackupChunk]:
        try:
            data = await asyncio.to_thread(backups.snapshot, self._engine.store.path)
        except StoreError as error:
            raise Unavailable(str(error)) from None
        for start in range(0, len(data), CHUNK_BYTES):
            yield pb.BackupChunk(data=data[start : start + CHUNK_BYTES])

    def _batch(self, changes: Iterable[tuple[str, int]]) -> pb.ModelBatch:
        return pb.ModelBatch(models=(statuses.model_status(self._engine.state, *change) for change in changes))

    async def _admit(self, selector: pb.ReplicaSelector, admission: Admission) -> None:
        ordinal = selector.replica if selector.HasField("replica") else None
        await self._engine.submit(events.Admit(validation.name("server", selector.server), ordinal, admission))


def _definitions(request: pb.ApplyRequest) -> Iterator[Definition]:
    for index, each in enumerate(request.objects):
        try:
            match each.WhichOneof("definition"):
                case "model":
                    yield models.checked_definition(each.model)
                case "server":
                    yield servers.to_definition(each.server)
                case "experiment":
                    yield experiments.to_definition(each.experiment)
                case _:
                    raise Invalid("it is not a model, a server or an experiment")
        except Rejected as rejection:
            rejection.position = index
            raise


def _kind(reference: pb.Reference) -> Kind:
    if reference.kind not in _KINDS:
        raise Invalid(f"kind must be one of {', '.join(kind.name for kind in Kind)}")
    return _KINDS[reference.kind]


def _applied(result: Applied) -> pb.Applied:
    subject = pb.Reference(kind=pb.Kind.Value(result.kind.name), name=result.name)
    return pb.Applied(object=subject, change=pb.Applied.Change.Value(result.change.name), version=result.version)


def _drain_progress(state: State, selector: pb.ReplicaSelector) -> pb.DrainProgress:
    server = state.fleet.servers.get(selector.server)
    replicas = [
        replica
        for ordinal, replica in (server.replicas.items() if server else ())
        if ordinal == selector.replica or not selector.HasField("replica")
    ]
    if state.recovery and any(replica.server == selector.server for replica in state.recovery.awaited):
        raise Unavailable("the scheduler has just started, and is waiting for these replicas to reconnect")
    if any(replica.admission is not Admission.DRAINING for replica in replicas):
        raise Conflict(f"the drain was called off: {selector.server} was uncordoned")
    left = [copy for replica in replicas for copy in replica.copies.values() if copy.phase is not FAILED]
    stranded = (copy.version for copy in left if copy.phase is LOADED and not is_moving(state, copy))
    reasons = {
        version.name: status_of(state, state.models[version.name], version).reason
        for version in islice(stranded, STRANDED_SHOWN)
    }
    return pb.DrainProgress(copies_left=len(left), stranded=reasons)
