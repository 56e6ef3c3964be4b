"""Drives a real scheduler through its generated stubs."""

import contextlib

import grpc

from roost_common import transport
from roost_proto import scheduler_pb2, scheduler_pb2_grpc
from tests.support.agents import START_PATIENCE
from tests.support.processes import SchedulerProcess
from tests.support.waiting import until


class Scheduler(SchedulerProcess):
    @contextlib.contextmanager
    def _api(self):
        with grpc.insecure_channel(self.address, transport.CHANNEL_OPTIONS) as channel:
            yield scheduler_pb2_grpc.SchedulerStub(channel), {"metadata": transport.bearer(self.token), "timeout": 30}

    def load(self, name, uri="/nowhere", kind=None, **spec):
        spec |= {"uri": str(uri), "requirements": [kind] if kind else []}
        model = scheduler_pb2.Model(meta={"name": name}, modelSpec=spec, deploymentSpec={"replicas": 1})
        with self._api() as (stub, call):
            stub.LoadModel(scheduler_pb2.LoadModelRequest(model=model), **call)

    def serve(self, name, artifact):
        self.load(name, artifact.uri, artifact.kind)
        self.reaches(name, "ModelAvailable")

    def delete(self, *names):
        with self._api() as (stub, call):
            for name in names:
                stub.UnloadModel(scheduler_pb2.UnloadModelRequest(model={"name": name}), **call)

    def statuses(self):
        """Each model's newest version."""
        with self._api() as (stub, call):
            answers = stub.ModelStatus(scheduler_pb2.ModelStatusRequest(), **call)
            return {answer.modelName: answer.versions[0] for answer in answers}

    def reaches(self, name, state):
        """Waits for that state, and gives the model's newest version."""
        wanted = scheduler_pb2.ModelStatus.ModelState.Value(state)

        def check():
            version = self.statuses()[name]
            return version if version.state.state == wanted else None

        return until(check, f"{name} is {state}", START_PATIENCE)

    def failure(self, name):
        return self.reaches(name, "ModelFailed").state.reason

    def replicas(self):
        with self._api() as (stub, call):
            servers = stub.ServerStatus(scheduler_pb2.ServerStatusRequest(), **call)
            return [replica for server in servers for replica in server.resources]
