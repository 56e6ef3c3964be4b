"""seldon.mlops.agent.AgentService: Seldon's agents, adapted to the same events as Roost's own."""

from collections.abc import AsyncIterator

from roost_common import limits
from roost_proto import seldon_agent_pb2 as pb
from roost_scheduler.api import models, servers, validation
from roost_scheduler.core.definitions import Profile, ReplicaId
from roost_scheduler.core.events import Condition, Hello, Holding, Leaving, Report, Reported
from roost_scheduler.core.outcome import NO_TICKET, Order, Unknown
from roost_scheduler.core.routes import Address
from roost_scheduler.engine import Engine

_CONDITIONS = {
    pb.ModelEventMessage.LOADED: Condition.LOADED,
    pb.ModelEventMessage.LOAD_FAILED: Condition.FAILED,
    pb.ModelEventMessage.LOAD_FAIL_MEMORY: Condition.FAILED,
    pb.ModelEventMessage.UNLOADED: Condition.UNLOADED,
    pb.ModelEventMessage.REMOVED: Condition.UNLOADED,
    pb.ModelEventMessage.UNLOAD_FAILED: Condition.UNLOAD_FAILED,
    pb.ModelEventMessage.REMOVE_FAILED: Condition.UNLOAD_FAILED,
}


class SeldonAgentService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def Subscribe(self, hello: pb.AgentSubscribeRequest) -> AsyncIterator[pb.ModelOperationMessage]:
        replica = servers.to_replica_id(hello.serverName, hello.replicaIdx)
        greeting = Hello(replica, self._engine.new_session(), _profile(hello), _holdings(hello))
        async with self._engine.session(greeting) as session:
            while True:
                await session.news()
                while order := session.next_order():
                    if order.ticket != NO_TICKET:
                        yield _operation(order)

    async def AgentEvent(self, event: pb.ModelEventMessage) -> pb.ModelEventResponse:
        """These calls name no stream, so they are taken to be from the newest."""
        session = self._engine.session_of(ReplicaId(event.serverName, event.replicaIdx))
        if session and (condition := _CONDITIONS.get(event.event)):
            error = validation.error_text(event.message)
            if event.event == event.LOAD_FAIL_MEMORY:
                error = error or "the server ran out of memory"
            report = Report(event.modelName, event.modelVersion, None, condition, error)
            await self._engine.submit(Reported(session.replica, session.number, (report,)))
        return pb.ModelEventResponse()

    async def AgentDrain(self, request: pb.AgentDrainRequest) -> pb.AgentDrainResponse:
        replica = servers.to_replica_id(request.serverName, request.replicaIdx)
        if (session := self._engine.session_of(replica)) is None:
            raise Unknown("connected replica", str(replica))
        session.begin_drain()
        await self._engine.submit(Leaving(replica, session.number))
        return pb.AgentDrainResponse(success=await session.drain_outcome())

    async def ModelScalingTrigger(
        self, triggers: AsyncIterator[pb.ModelScalingTriggerMessage]
    ) -> pb.ModelScalingTriggerResponse:
        async for _ in triggers:
            pass
        return pb.ModelScalingTriggerResponse()


def _profile(hello: pb.AgentSubscribeRequest) -> Profile:
    config = hello.replicaConfig
    address = Address(config.inferenceSvc, config.inferenceHttpPort, config.inferenceGrpcPort, is_seldon=True)
    return servers.to_profile(config.memoryBytes, config.capabilities, address, hello.shared)


def _holdings(hello: pb.AgentSubscribeRequest) -> tuple[Holding, ...]:
    validation.few_enough("loadedModels", hello.loadedModels, limits.COPIES_PER_REPLICA)
    return servers.distinct([Holding(models.to_definition(each.model), each.version) for each in hello.loadedModels])


def _operation(order: Order) -> pb.ModelOperationMessage:
    message = pb.ModelOperationMessage()
    message.operation = message.LOAD_MODEL if order.load else message.UNLOAD_MODEL
    message.modelVersion.version = order.version
    models.fill_model(message.modelVersion.model, order.definition)
    return message
