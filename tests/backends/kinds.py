"""The three servers, made alike: each has models that say a number, and can be started by hand."""

import contextlib
import os
import subprocess
from pathlib import Path

import httpx
import psutil

from roost_agent.backends.interface import Endpoint
from roost_agent.backends.mlserver.driver import MLServerDriver
from roost_common.processes import ProcessGroup
from tests.placement.rig import model
from tests.support.language_models import tiny_gguf
from tests.support.models import REQUEST, ROWS, python_model
from tests.support.triton_models import triton_model

_HTTP = httpx.Client(timeout=90, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


class Kind:
    @property
    def flags(self):
        return ["--backend", self.backend, "--memory", "1Gi", "--no-gpus"]

    def model(self, name, folder, number=2, deployment=None, **spec):
        self.write(folder, number)
        return model(name, folder, self.requirement, deployment, **spec)

    def corrupt_model(self, name, folder):
        definition = self.model(name, folder)
        (folder / self.main_file).write_text("this is no model")
        return definition

    def ask(self, cluster, name):
        return self.ask_at(cluster.gateway, name)

    def ask_at(self, address, name):
        """The number that the model says, or None if the answer is an error."""
        path, body = self.request(name)
        reply = _HTTP.post(f"http://{address}{path}", json=body)
        return self.number_in(reply.json()) if reply.is_success else None

    def request(self, name):
        """A path and a body."""
        return f"/v2/models/{name}/infer", REQUEST

    def number_in(self, reply):
        return round(reply["outputs"][0]["data"][0] / sum(ROWS[0]))

    def server_of(self, agent):
        [server] = [
            child
            for child in psutil.Process(agent.process.pid).children()
            if any(word.endswith(self.program) for word in command_of(child))
        ]
        return server

    def processes_of(self, agent, copy):
        """Those that the server has started for that copy alone."""
        return [child for child in agent.children() if any(f"/{copy}/" in word for word in command_of(child))]

    def process_of(self, agent, copy):
        [process] = self.processes_of(agent, copy)
        return process

    def start_by_hand(self, work_dir, port):
        (models := work_dir / "models").mkdir(parents=True, exist_ok=True)
        with (work_dir / "by-hand.log").open("a") as log:
            command = self.command(models, port)
            return ProcessGroup(command, env=os.environ, cwd=work_dir, stdout=log, stderr=subprocess.STDOUT)


class MLServer(Kind):
    backend, requirement, program = "mlserver", "python", "start_mlserver.py"
    main_file, complaint = "model.py", "SyntaxError: invalid syntax (model.py, line 1)"
    write = staticmethod(python_model)

    def command(self, models, port):
        return MLServerDriver(models).command(Endpoint("127.0.0.1", port, port + 1))


class Triton(Kind):
    backend, requirement, program = "triton", "triton", "tritonserver"
    main_file, complaint = "1/model.py", "Triton could not load it: Internal: SyntaxError: invalid syntax"
    write = staticmethod(triton_model)

    @contextlib.contextmanager
    def start_by_hand(self, work_dir, port):
        """No agent clears up after this one."""
        try:
            with super().start_by_hand(work_dir, port) as server:
                yield server
        finally:
            for region in Path("/dev/shm").glob(f"roost_by_hand_{port}_*"):
                region.unlink()

    def command(self, models, port):
        return [
            *("tritonserver", f"--model-repository={models}", "--model-control-mode=explicit", "--allow-metrics=false"),
            *("--http-address=127.0.0.1", f"--http-port={port}", "--grpc-address=127.0.0.1", f"--grpc-port={port + 1}"),
            f"--backend-config=python,shm-region-prefix-name=roost_by_hand_{port}_",
        ]


class LlamaCpp(Kind):
    backend, requirement, program = "llamacpp", "gguf", "llama-server"
    main_file, complaint = "tiny.gguf", "invalid magic characters: 'this', expected 'GGUF'"

    def write(self, folder, number):
        tiny_gguf(folder / self.main_file, word="a" * number)

    def request(self, name):
        return "/v1/chat/completions", {"model": name, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}

    def number_in(self, reply):
        return len(reply["choices"][0]["message"]["content"].strip())

    def command(self, models, port):
        (presets := models / ".llamacpp.ini").touch()
        router = ("--models-preset", presets, "--models-max", "0", "--no-models-autoload")
        return ["llama-server", "--port", str(port), "--offline", *router]


KINDS = MLSERVER, TRITON, LLAMACPP = MLServer(), Triton(), LlamaCpp()


def command_of(process):
    with contextlib.suppress(psutil.Error):
        return process.cmdline()
    return []
