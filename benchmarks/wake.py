"""What a wake adds to the server's own load time. Run it with `python -m benchmarks.wake`.

A wake is one request through the gateway for a small scikit-learn model that is not loaded. From its median go the
medians of a request for a loaded model, and of the same MLServer loading the same file when it is told to directly.
"""

import asyncio
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from roost_agent.artifacts.inventory import ARTIFACT
from roost_agent.backends.interface import Endpoint
from roost_agent.backends.mlserver import model_settings
from roost_agent.backends.mlserver.connection import MLServerConnection
from roost_agent.reconciler import Assignment, CopyId
from roost_proto import scheduler_pb2
from tests.placement.rig import MIB, Cluster, model, sleepy
from tests.support.models import trained
from tests.support.waiting import until

MODELS = 50
PAUSE_SECONDS = 0.05  # So that no request waits for the last one's aftermath.


def request_times(cluster, names):
    times = []
    for name in names:
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        cluster.answer(name)
        times.append(time.perf_counter() - start)
    return times


async def own_load_times(agent, artifact):
    server = agent.events("the inference server is up")[-1]
    connection = MLServerConnection(Endpoint(server["host"], server["http_port"], server["grpc_port"]))
    await connection.established()
    copy, times = CopyId("plain", 1), []
    folder = agent.work_dir / "models" / str(copy)
    folder.mkdir()
    shutil.copytree(artifact.folder, folder / ARTIFACT)
    model_settings.write(Assignment(copy, 0, scheduler_pb2.Model(modelSpec={"requirements": ["sklearn"]})), folder)
    for _ in range(MODELS):
        await asyncio.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        await connection.load(copy, folder)
        times.append(time.perf_counter() - start)
        await connection.unload(copy)
    await connection.close()
    return times


def put_to_sleep(cluster, artifact, names):
    """Loads each model once, so that its artifact is cached."""

    def models(replicas):
        deployment = sleepy(3600) | {"replicas": replicas}
        return [model(name, artifact.uri, artifact.kind, deployment, memoryBytes=MIB) for name in names]

    cluster.serve(*models(1))
    cluster.apply(*models(0))
    until(lambda: {f"{name}_1" for name in names} <= set(cluster.agents[0].cached()), "they sleep")


def main():
    artifact = trained("sklearn")
    first, second = ([f"{group}-{number}" for number in range(MODELS)] for group in ("first", "second"))
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), ["--memory", MODELS * MIB]) as cluster:
        put_to_sleep(cluster, artifact, first)
        put_to_sleep(cluster, artifact, second)
        times = {
            "the server's own load": asyncio.run(own_load_times(cluster.agents[0], artifact)),
            "a wake into free memory": request_times(cluster, first),
            "a request for a loaded model": request_times(cluster, first),
            "a wake that pages another model out": request_times(cluster, second),
        }
    medians = {what: 1000 * statistics.median(each) for what, each in times.items()}
    unavoidable = medians["the server's own load"] + medians["a request for a loaded model"]
    for what, median in medians.items():
        added = f", of which Roost adds {median - unavoidable:.1f} ms" if what.startswith("a wake") else ""
        print(f"{what}: {median:.1f} ms{added}")


if __name__ == "__main__":
    main()
