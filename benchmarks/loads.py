"""Small real models into MLServer, through Roost and directly. Run it with `python -m benchmarks.loads`.

Through Roost, the time runs from one `Apply` until a subscriber has seen every model available. None states its
memory, so the agent copies, fingerprints, estimates and measures each. Directly, a plain MLServer at its best is sent
a few loads at a time: its files are in place, it has no workers, metrics or debug log, and it does not read every
model's settings on each load, as it would by default. Each run has new processes, which have loaded one model.
"""

import argparse
import asyncio
import json
import os
import subprocess
import tempfile
from pathlib import Path

import grpc
import psutil
from tritonclient.grpc import service_pb2, service_pb2_grpc

from benchmarks.rig import AVAILABLE, MIB, Goal, Scheduler, timed
from benchmarks.table import print_table
from roost_agent.backends.mlserver.environment import mlserver_python
from roost_common.processes import ProcessGroup
from roost_proto import control_pb2, control_pb2_grpc, scheduler_pb2
from tests.placement.rig import model
from tests.support.agents import START_PATIENCE
from tests.support.processes import ROOST, free_port

CALLS_AT_ONCE = 4
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
TRAINING = """
import os, sys, joblib
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
model = LogisticRegression(max_iter=500).fit(*load_iris(return_X_y=True))
for number in range(int(sys.argv[1])):
    model.intercept_ += 1e-6  # No two files are the same.
    os.mkdir(f"model-{number}")
    joblib.dump(model, f"model-{number}/model.joblib")
"""
REPOSITORY = """
from mlserver import ModelSettings
from mlserver.repository import SchemalessModelRepository

class ByName(SchemalessModelRepository):
    async def find(self, name):
        return [ModelSettings.parse_file(f"{self._root}/{name}.json")]
"""


def start_plain_mlserver(artifacts, folder, grpc_port):
    folder.mkdir()
    for artifact in artifacts:
        settings = {"name": artifact.name, "implementation": "mlserver_sklearn.SKLearnModel"}
        settings["parameters"] = {"uri": str(artifact / "model.joblib")}
        (folder / f"{artifact.name}.json").write_text(json.dumps(settings))
    settings = {"host": "127.0.0.1", "http_port": free_port(), "grpc_port": grpc_port, "load_models_at_startup": False}
    settings |= {"parallel_workers": 0, "metrics_endpoint": None, "debug": False}
    settings["model_repository_implementation"] = "by_name.ByName"
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "by_name.py").write_text(REPOSITORY)
    env = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
    return ProcessGroup([mlserver_python().with_name("mlserver"), "start", folder], env=env, cwd=folder, **QUIET)


async def measure(work, server, others):
    def cpu_seconds():
        return [sum(sum(process.cpu_times()[:2]) for process in group) for group in ([server], others)]

    before, seconds, after = cpu_seconds(), await timed(work), cpu_seconds()
    return {"seconds": seconds, "the server's CPU s": after[0] - before[0], "other CPU s": after[1] - before[1]}


async def directly(artifacts, folder):
    port = free_port()
    with start_plain_mlserver(artifacts, folder, port) as server:
        async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
            await asyncio.wait_for(channel.channel_ready(), START_PATIENCE)
            api = service_pb2_grpc.GRPCInferenceServiceStub(channel)

            async def take_turns(queue):
                for artifact in queue:
                    await api.RepositoryModelLoad(service_pb2.RepositoryModelLoadRequest(model_name=artifact.name))

            async def load(queue):
                await asyncio.gather(*(take_turns(queue) for _ in range(CALLS_AT_ONCE)))

            await load(iter(artifacts[:1]))
            return await measure(load(iter(artifacts[1:])), psutil.Process(server.pid), [psutil.Process()])


async def through_roost(artifacts, folder):
    """Also gives the agent's memory once it holds them all."""
    async with Scheduler() as scheduler:
        goal, control = Goal(), control_pb2_grpc.ControlStub(scheduler.channel)

        async def follow():
            async for status in scheduler.api.SubscribeModelStatus(scheduler_pb2.ModelSubscriptionRequest()):
                goal.see(status)

        async def load(some):
            request = control_pb2.ApplyRequest(objects=[{"model": model(each.name, each, "sklearn")} for each in some])
            await asyncio.gather(goal.reach([each.name for each in some], AVAILABLE), control.Apply(request))

        scheduler.spawn(follow())
        flags = ["--server", "pool", "--scheduler", scheduler.address, "--work-dir", folder, "--memory", "4Gi"]
        with ProcessGroup([ROOST, "agent", *flags], **QUIET) as group:
            await load(artifacts[:1])
            agent = psutil.Process(group.pid)
            [server] = [child for child in agent.children() if "start_mlserver.py" in " ".join(child.cmdline())]
            figures = await measure(load(artifacts[1:]), server, [agent, scheduler.process, psutil.Process()])
            helpers = [child for child in agent.children() if child != server]
            figures["other CPU s"] += sum(sum(helper.cpu_times()[:2]) for helper in helpers)
            memory = {
                "the agent, resident MiB": agent.memory_info().rss / MIB,
                "its fetching processes, which end after 30 s idle, private MiB": sum(
                    helper.memory_full_info().uss / MIB for helper in helpers
                ),
            }
            return figures, memory


async def main(models, runs):
    direct, roost, memory = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([mlserver_python(), "-c", TRAINING, str(1 + models)], cwd=folder, check=True)  # noqa: ASYNC221
        artifacts = sorted(Path(folder).iterdir())
        for run in range(runs):
            direct.append(await directly(artifacts, Path(folder, f"direct-{run}")))
            figures, sizes = await through_roost(artifacts, Path(folder, f"roost-{run}"))
            roost.append(figures)
            memory.append(sizes)
    print_table({"through Roost": roost, "directly": direct}, ratio=True)
    print_table({f"with {models} models": memory})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=5)
    asyncio.run(main(**vars(parser.parse_args())))
