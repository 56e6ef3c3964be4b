"""Two schedulers on one database, each with a state folder of its own, as if on two machines."""

import contextlib

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

import roost
from roost_common import transport
from tests.support.agents import AgentProcess
from tests.support.processes import SharingScheduler
from tests.support.waiting import until


def health(scheduler, service=""):
    with grpc.insecure_channel(scheduler.address, transport.CHANNEL_OPTIONS) as channel:
        try:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service), 5)
        except grpc.RpcError:
            return None
    return answer.ServingStatus.Name(answer.status)


def manifest(name, uri="/models/first", replicas=0):
    spec = {"storageUri": str(uri), "replicas": replicas}
    return {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "Model", "metadata": {"name": name}, "spec": spec}


class Pair(contextlib.ExitStack):
    def __init__(self, folder, url):
        super().__init__()
        self.folder, self.url, self.schedulers = folder, url, []

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            for name in ("first", "second"):
                self.schedulers.append(self.enter_context(SharingScheduler(self.folder / name, self.url)))
            self.token = self.schedulers[0].token
            self.addresses = ",".join(scheduler.address for scheduler in self.schedulers)
            self.client_env = {"ROOST_SCHEDULER": self.addresses, "ROOST_TOKEN": self.token}
            self.client = self.new_client()
            on_failure.pop_all()
        return self

    def new_client(self):
        return self.enter_context(roost.Client(self.addresses, token=self.token))

    def start_agent(self, *flags, replica=0):
        return self.enter_context(AgentProcess(self, self.folder, "--log-level", "debug", *flags, replica=replica))

    def leader(self):
        return until(lambda: [each for each in self.schedulers if health(each) == "SERVING"], "one leads")[0]

    def names(self):
        return {status.name for status in self.client.models()}
