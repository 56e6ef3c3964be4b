"""Roost on its own batched calls and agent stream, small and large: `python -m benchmarks.scale`."""

import argparse
import asyncio
import math
import statistics
import time
from random import Random

import uvloop

from benchmarks.rig import AVAILABLE, ENDED, MIB, UNPLACED, Goal, Scheduler, link_agent, model, timed
from benchmarks.table import print_table
from roost_proto import control_pb2, control_pb2_grpc
from roost_proto import scheduler_pb2 as pb
from tests.support.scripted import open_channel

BATCH = 1000
IDLE_SECONDS = 8


class Run:
    def __init__(self, scheduler):
        self.scheduler, self.goal = scheduler, Goal()
        self.control = control_pb2_grpc.ControlStub(scheduler.channel)
        scheduler.spawn(self._follow())

    async def apply(self, models, state=AVAILABLE):
        sending = self.submit("model", models)
        return await timed(self.goal.reach([each.meta.name for each in models], state), sending)

    def submit(self, kind, objects):
        """The requests are built at once, so that only their sending is timed."""
        requests = [control_pb2.ApplyRequest(objects=[{kind: each} for each in some]) for some in batches(objects)]
        return send(self.control.Apply, requests)

    async def delete(self, names):
        requests = [
            control_pb2.DeleteRequest(objects=[{"kind": "MODEL", "name": each} for each in some])
            for some in batches(names)
        ]
        return await timed(self.goal.reach(names, ENDED), send(self.control.Delete, requests))

    async def one_more(self, label):
        times = []
        for each in range(20):
            await asyncio.sleep(0.03)
            times.append(await self.apply([model(f"{label}-{each}")]))
        return 1000 * statistics.median(times)

    async def poll(self, times):
        async with open_channel(self.scheduler.address) as channel:
            control = control_pb2_grpc.ControlStub(channel)
            while True:
                start = time.perf_counter()
                async for _ in control.GetModels(control_pb2.GetModelsRequest(names=["first"])):
                    times.append(time.perf_counter() - start)
                await asyncio.sleep(0.01)

    async def _follow(self):
        async for batch in self.control.GetModels(control_pb2.GetModelsRequest(watch=True)):
            for status in batch.models:
                self.goal.see(status)


def batches(items):
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]


async def send(call, requests):
    for request in requests:
        await call(request)


def workload(count, replicas, mixed):
    """The models, and each replica's memory, server and capabilities. A mixed cluster ends up 90% full."""
    if not mixed:
        return [model(f"m{each}") for each in range(count)], [(400 * MIB, "pool", ["sklearn"])] * replicas
    random, kinds = Random(1), ["sklearn", "xgboost", "onnx", "triton", "mlflow"]
    sizes = [int(MIB * math.exp(random.uniform(0, math.log(250)))) for _ in range(count)]
    models = [
        model(f"m{each}", size, random.choice(kinds), priority=random.randrange(3)) for each, size in enumerate(sizes)
    ]
    memory = int(sum(sizes) / replicas / 0.9)
    return models, [(memory, f"pool-{each % 20}", [kinds[each % 5], kinds[(each + 1) % 5]]) for each in range(replicas)]


async def measure(count, mixed):
    models, replicas = workload(count, count // 100, mixed)
    async with Scheduler() as scheduler:
        for index, (memory, server, capabilities) in enumerate(replicas):
            scheduler.spawn(link_agent(scheduler, index, memory, server, capabilities))
        await scheduler.has_replicas(len(replicas))
        run, answers = Run(scheduler), []
        await run.apply([model("first")])
        polling = scheduler.spawn(run.poll(answers))
        figures = {"roll out, s": await run.apply(models)}
        polling.cancel()
        figures["status meanwhile, p99 ms"] = 1000 * statistics.quantiles(answers, n=100, method="inclusive")[-1]
        figures["memory, MiB"] = scheduler.memory_mib
        figures["one more, ms"] = await run.one_more("alone")
        before = scheduler.cpu_seconds
        await asyncio.sleep(IDLE_SECONDS)
        figures["idle, % of a core"] = 100 * (scheduler.cpu_seconds - before) / IDLE_SECONDS
        await run.apply([model(f"waiting-{each}", needs="absent") for each in range(10_000)], UNPLACED)
        figures["one more with 10,000 waiting, ms"] = await run.one_more("crowded")
        figures["delete a tenth, s"] = await run.delete([each.meta.name for each in models[: count // 10]])
        await scheduler.has_replicas(len(replicas))  # None was taken for dead.

        await scheduler.kill()
        start = time.perf_counter()
        await scheduler.start()
        await scheduler.api.ModelStatus(pb.ModelStatusRequest(model={"name": "first"})).read()
        figures["restart until it answers, s"] = time.perf_counter() - start
        return figures


async def main(options):
    for mixed in (False, True):
        kind = "mixed" if mixed else "alike"
        columns = {
            f"{count:,} {kind}": [await measure(count, mixed) for _ in range(options.runs)] for count in options.models
        }
        print_table(columns, ratio=len(columns) > 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, nargs="+", default=[100_000, 10_000], help="on a replica for each 100")
    parser.add_argument("--runs", type=int, default=3)
    uvloop.run(main(parser.parse_args()))
