"""A gRPC server that speaks Seldon's protocol and does no scheduling: `python -m benchmarks.baseline PORT`.

It hands each model to the next agent and echoes the agent's answer. It checks, books and stores nothing, so what it
takes is the cost of the protocol and of the benchmark itself.
"""

import asyncio
import sys
from collections import deque

import grpc
import uvloop

from roost_proto import scheduler_pb2 as pb
from roost_proto import scheduler_pb2_grpc, seldon_agent_pb2_grpc
from roost_proto import seldon_agent_pb2 as seldon


class Relay(scheduler_pb2_grpc.SchedulerServicer, seldon_agent_pb2_grpc.AgentServiceServicer):
    def __init__(self):
        self.outboxes = deque()
        self.placed = {}
        self.statuses = asyncio.Queue()

    def hand_out(self, model):
        self.outboxes.rotate()
        self.placed[model.meta.name] = (self.outboxes[0], model)
        self.outboxes[0].put_nowait(("LOAD_MODEL", model))

    async def LoadModel(self, request, context):
        self.hand_out(request.model)
        return pb.LoadModelResponse()

    async def UnloadModel(self, request, context):
        outbox, model = self.placed.pop(request.model.name)
        outbox.put_nowait(("UNLOAD_MODEL", model))
        return pb.UnloadModelResponse()

    async def Subscribe(self, hello, context):
        self.outboxes.append(outbox := asyncio.Queue())
        try:
            while True:
                operation, model = await outbox.get()
                yield seldon.ModelOperationMessage(operation=operation, modelVersion={"model": model, "version": 1})
        finally:
            self.outboxes.remove(outbox)
            for model in [model for holder, model in self.placed.values() if holder is outbox and self.outboxes]:
                self.hand_out(model)

    async def AgentEvent(self, event, context):
        self.statuses.put_nowait(event)
        return seldon.ModelEventResponse()

    async def SubscribeModelStatus(self, request, context):
        while True:
            event = await self.statuses.get()
            status = pb.ModelStatusResponse(modelName=event.modelName)
            version = status.versions.add(version=1)
            version.state.state = (
                version.state.ModelAvailable if event.event == event.LOADED else version.state.ModelTerminated
            )
            version.modelReplicaState.get_or_create(event.replicaIdx)
            yield status

    async def ServerStatus(self, request, context):
        yield pb.ServerStatusResponse(resources=[{}] * len(self.outboxes))

    async def SchedulerStatus(self, request, context):
        return pb.SchedulerStatusResponse()


async def serve(port):
    server, relay = grpc.aio.server(), Relay()
    scheduler_pb2_grpc.add_SchedulerServicer_to_server(relay, server)
    seldon_agent_pb2_grpc.add_AgentServiceServicer_to_server(relay, server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
