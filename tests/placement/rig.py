"""A real scheduler, gateway and agents, driven through the generated stubs."""

import asyncio
import contextlib
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import grpc
import httpx

from roost_common import transport
from roost_proto import control_pb2, control_pb2_grpc, scheduler_pb2
from tests.agent.driving import Scheduler
from tests.support.agents import START_PATIENCE, AgentProcess
from tests.support.models import REQUEST
from tests.support.processes import RoostProcess, free_port, listens
from tests.support.waiting import until

MIB = 2**20


def model(name, uri, kind="python", deployment=None, **spec):
    spec |= {"uri": str(uri), "requirements": [kind]}
    return scheduler_pb2.Model(meta={"name": name}, modelSpec=spec, deploymentSpec=deployment or {"replicas": 1})


def sleepy(idle_seconds):
    return {"replicas": 1, "minReplicas": 0, "maxReplicas": 1, "autoscaling": {"idleSeconds": idle_seconds}}


class Cluster(contextlib.ExitStack):
    """One agent for each list of flags."""

    def __init__(self, folder, *agents):
        super().__init__()
        with contextlib.ExitStack() as stack:
            self.scheduler = scheduler = stack.enter_context(Scheduler(folder))
            self.agents = [
                stack.enter_context(AgentProcess(scheduler, folder, "--log-level", "debug", *flags, replica=replica))
                for replica, flags in enumerate(agents)
            ]
            port = free_port()
            self.gateway = f"127.0.0.1:{port}"
            log = folder / "gateway.log"
            stack.enter_context(RoostProcess("gateway", "--listen", self.gateway, log=log, env=scheduler.client_env))
            channel = stack.enter_context(grpc.insecure_channel(scheduler.address, transport.CHANNEL_OPTIONS))
            self._control = control_pb2_grpc.ControlStub(channel)
            self._call = {"metadata": transport.bearer(scheduler.token), "timeout": 30}
            self._http = stack.enter_context(httpx.Client(timeout=90, trust_env=False))
            for agent in self.agents:
                agent.connected()
            until(lambda: listens(port), "the gateway listens", START_PATIENCE)
            self.push(stack.pop_all())

    def apply(self, *models):
        self._control.Apply(control_pb2.ApplyRequest(objects=[{"model": each} for each in models]), **self._call)

    def serve(self, *models):
        """Gives the status of the last one."""
        self.apply(*models)
        return [self.scheduler.reaches(each.meta.name, "ModelAvailable") for each in models][-1]

    def events(self, name, *reasons):
        request = control_pb2.GetEventsRequest(object={"kind": "MODEL", "name": name})
        return [event for event in self._control.GetEvents(request, **self._call).events if event.reason in reasons]

    def loads(self, name):
        return sum(entry["copy"].startswith(f"{name}_") for agent in self.agents for entry in agent.events("loaded"))

    def sleeps(self, name):
        self.scheduler.reaches(name, "ModelScaledDown")
        until(lambda: not self.scheduler.statuses()[name].state.unavailableReplicas and self._unloaded(name), "it goes")

    def url(self, name):
        return f"http://{self.gateway}/v2/models/{name}/infer"

    def ask(self, name):
        return self._http.post(self.url(name), json=REQUEST)

    def answer(self, name):
        reply = self.ask(name)
        assert reply.is_success, reply.text
        return reply.json()["outputs"][0]["data"]

    def ask_all(self, names, at_once):
        """The status and the body of one request for each name."""

        async def ask(session, places, name):
            async with places, session.post(self.url(name), json=REQUEST) as reply:
                return reply.status, await reply.json()

        async def run():
            async with aiohttp.ClientSession() as session:
                places = asyncio.Semaphore(at_once)
                return await asyncio.gather(*(ask(session, places, name) for name in names))

        return asyncio.run(run())

    def clear(self):
        statuses = self.scheduler.statuses()
        self.scheduler.delete(*(name for name, version in statuses.items() if version.HasField("modelDefn")))
        for agent in self.agents:
            until(lambda agent=agent: not (agent.artifacts() or agent.cached()), "nothing is left on the agent's disk")
            assert "Traceback" not in agent.output

    def _unloaded(self, name):
        return not any(copy.startswith(f"{name}_") for agent in self.agents for copy in agent.artifacts())


class Files(ThreadingHTTPServer):
    """Serves a folder on loopback, and keeps the paths that were asked for."""

    def __init__(self, folder):
        self.downloads = downloads = []

        class Page(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                downloads.append(self.path)

        super().__init__(("127.0.0.1", 0), functools.partial(Page, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
