"""seldon.mlops.scheduler.Scheduler: the model API."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from importlib.metadata import version
from typing import TypeVar

from roost_common import limits
from roost_proto import scheduler_pb2 as pb
from roost_scheduler.api import experiments, models, servers, statuses, uploads, validation
from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.events import Apply, Delete
from roost_scheduler.core.models.catalog import last_version
from roost_scheduler.core.outcome import Unknown
from roost_scheduler.engine import Engine
from roost_scheduler.engine.feeds import Feed, Trace

Status = TypeVar("Status")


class SchedulerService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._version = version("roost")

    async def LoadModel(self, request: pb.LoadModelRequest) -> pb.LoadModelResponse:
        definitions = (models.checked_definition(request.model),)
        uploads.of(self._engine).require(definitions)
        await self._engine.submit(Apply(definitions))
        return pb.LoadModelResponse()

    async def UnloadModel(self, request: pb.UnloadModelRequest) -> pb.UnloadModelResponse:
        name, namespace = validation.name("model.name", request.model.name), request.kubernetesMeta.namespace
        await self._engine.submit(Delete(((Kind.MODEL, name),), (namespace,) if namespace else ()))
        return pb.UnloadModelResponse()

    async def ModelStatus(self, request: pb.ModelStatusRequest) -> AsyncIterator[pb.ModelStatusResponse]:
        if name := request.model.name:
            statuses.require_known(self._engine.state, name)
        newest_only = not (request.allVersions or request.model.version)
        for each in [name] if name else sorted(self._engine.state.models):
            status = statuses.model_status(self._engine.state, each, newest_only=newest_only)
            yield _only_version(status, request.model.version) if name and request.model.version else status

    def SubscribeModelStatus(self, _: pb.ModelSubscriptionRequest) -> AsyncIterator[pb.ModelStatusResponse]:
        engine = self._engine
        everything = {
            name: last_version(engine.state, name) for name in (*engine.state.models, *engine.state.tombstones)
        }
        return _follow(engine.models, everything, lambda name, last: statuses.model_status(engine.state, name, last))

    async def ServerNotify(self, request: pb.ServerNotifyRequest) -> pb.ServerNotifyResponse:
        validation.few_enough("servers", request.servers, limits.BATCH_OBJECTS)
        await self._engine.submit(Apply(tuple(map(servers.to_definition, request.servers))))
        return pb.ServerNotifyResponse()

    async def ServerStatus(self, request: pb.ServerStatusRequest) -> AsyncIterator[pb.ServerStatusResponse]:
        for name in _selected(Kind.SERVER, request.name, self._engine.state.fleet.servers):
            yield servers.server_status(self._engine.state, name)

    def SubscribeServerStatus(self, _: pb.ServerSubscriptionRequest) -> AsyncIterator[pb.ServerStatusResponse]:
        engine = self._engine
        return _follow(
            engine.servers,
            dict.fromkeys(engine.state.fleet.servers),
            lambda name, _: servers.server_status(engine.state, name),
        )

    async def StartExperiment(self, request: pb.StartExperimentRequest) -> pb.StartExperimentResponse:
        await self._engine.submit(Apply((experiments.to_definition(request.experiment),)))
        return pb.StartExperimentResponse()

    async def StopExperiment(self, request: pb.StopExperimentRequest) -> pb.StopExperimentResponse:
        await self._engine.submit(Delete(((Kind.EXPERIMENT, validation.name("name", request.name)),)))
        return pb.StopExperimentResponse()

    async def ExperimentStatus(self, request: pb.ExperimentStatusRequest) -> AsyncIterator[pb.ExperimentStatusResponse]:
        for name in _selected(Kind.EXPERIMENT, request.name, self._engine.state.experiments.by_name):
            yield experiments.experiment_status(self._engine.state, name)

    def SubscribeExperimentStatus(
        self, _: pb.ExperimentSubscriptionRequest
    ) -> AsyncIterator[pb.ExperimentStatusResponse]:
        engine = self._engine
        everything = dict.fromkeys(engine.state.experiments.by_name)
        return _follow(
            engine.experiments, everything, lambda name, _: experiments.experiment_status(engine.state, name)
        )

    async def SchedulerStatus(self, _: pb.SchedulerStatusRequest) -> pb.SchedulerStatusResponse:
        return pb.SchedulerStatusResponse(applicationVersion=self._version)

    async def SubscribeControlPlane(
        self, _: pb.ControlPlaneSubscriptionRequest
    ) -> AsyncIterator[pb.ControlPlaneResponse]:
        asks = pb.ControlPlaneResponse
        with self._engine.servers.subscribe({}, only=()) as nothing:
            for event in (asks.SEND_SERVERS, asks.SEND_EXPERIMENTS, asks.SEND_MODELS):
                yield pb.ControlPlaneResponse(event=event)
            await nothing.take(1)  # It ends when the scheduler starts over, so that the controller is asked again.


async def _follow(
    feed: Feed[Trace], everything: Mapping[str, Trace], status: Callable[[str, Trace], Status]
) -> AsyncIterator[Status]:
    with feed.subscribe(everything) as subscription:
        while True:
            [(name, trace)] = await subscription.take(1)
            yield status(name, trace)


def _selected(kind: Kind, name: str, existing: Iterable[str]) -> list[str]:
    if name and name not in existing:
        raise Unknown(kind, name)
    return [name] if name else sorted(existing)


def _only_version(status: pb.ModelStatusResponse, number: int) -> pb.ModelStatusResponse:
    matching = [each for each in status.versions if each.version == number]
    if not matching:
        raise Unknown(f"version {number} of a model", status.modelName)
    del status.versions[:]
    status.versions.extend(matching)
    return status
