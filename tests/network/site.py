"""A scheduler, a gateway and an agent with its MLServer, each on its own machine, with certificates and no token."""

import contextlib
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.gateway.certificates import Authority, flags
from tests.network.machines import network
from tests.support.agents import START_PATIENCE
from tests.support.models import REQUEST, python_model
from tests.support.processes import ROOST, RoostProcess
from tests.support.waiting import until

KEY = "the-applications-key"
MOST_REQUESTS = 10_000


class Site:
    def __init__(self, folder, stack):
        self.folder, self._stack, self._root = folder, stack, Authority(folder)
        self.control, self.edge, self.node = stack.enter_context(network("control", "edge", "node"))
        self._env = {"ROOST_SCHEDULER": f"{self.control.host}:9004", "ROOST_STATE_DIR": str(folder / "empty")}
        self._admin, self.app = self._root.issue("admin", "admin"), self._root.issue("app")
        self.gateway_tls = self._root.issue("gateway", "gateway", self.edge.host)
        self.agent_tls = self._root.issue("agent", "agent/pool", self.node.host)
        own = self._root.issue("scheduler", host=self.control.host)
        (folder / "keys").write_text(KEY)
        self.scheduler = self._start(
            self.control,
            *("scheduler", "--listen", self._env["ROOST_SCHEDULER"], "--state-dir", folder / "state"),
            *("--tls-cert", own.cert, "--tls-key", own.key, "--tls-client-ca", own.ca),
        )
        self.gateway = self._start(
            self.edge,
            *("gateway", "--listen", f"{self.edge.host}:9000", "--threads", 2, *flags(self.gateway_tls)),
            *("--caller-ca", own.ca, "--key-file", folder / "keys"),
        )
        self.agent = self._start(
            self.node,
            *("agent", "--server", "pool", "--advertise", self.node.host, "--work-dir", folder / "agent"),
            *flags(self.agent_tls),
        )
        self.logs(self.agent, '"connected"', patience=START_PATIENCE)
        self.logs(self.gateway, "the gateway is serving")

    def _start(self, machine, command, *arguments):
        with machine.inside():
            process = RoostProcess(command, *arguments, log=self.folder / f"{command}.log", env=self._env)
        return self._stack.enter_context(process)

    def logs(self, process, text, times=1, **options):
        until(lambda: process.process.poll() is not None or process.output.count(text) >= times, text, **options)
        assert process.process.poll() is None, process.output

    def roost(self, *arguments, **options):
        return self.control.run(ROOST, *arguments, *flags(self._admin), env=self._env, **options)

    def deploy(self, name):
        """Each load of it adds a line to `loads`."""
        loads = self.folder / f"{name}.loads"
        artifact = python_model(self.folder / name, on_load=f"print(file=open({str(loads)!r}, 'a'), flush=True)")
        spec = {"storageUri": artifact.uri, "requirements": ["python"], "memory": "1Mi"}
        manifest = {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "Model", "metadata": {"name": name}, "spec": spec}
        self.roost("apply", "-f", "-", "--wait", input=json.dumps(manifest))
        return loads

    def infer(self, name):
        """From the gateway's machine, on a new connection."""
        with self.edge.inside(), client(self.app) as http:
            url = f"https://{self.edge.host}:9000/v2/models/{name}/infer"
            return http.post(url, json=REQUEST, headers={"authorization": f"Bearer {KEY}"})

    @contextlib.contextmanager
    def traffic(self, name):
        """Gives a function that waits for more answers. Fails if any request does."""
        statuses, enough = Counter(), threading.Event()

        def send():
            while not enough.wait(0.02) and statuses.total() < MOST_REQUESTS:
                statuses[self.infer(name).status_code] += 1

        def flows(count=20):
            wanted = statuses.total() + count
            until(lambda: sending.done() or statuses.total() >= wanted, "requests are answered")

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send)
            try:
                yield flows
            finally:
                enough.set()
        sending.result()
        assert set(statuses) == {200}, statuses


def client(tls):
    return httpx.Client(verify=tls.client_context(), trust_env=False, timeout=30)
