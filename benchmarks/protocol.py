"""A scheduler on Seldon's protocol, in turns with a server that only answers: `python -m benchmarks.protocol`."""

import argparse
import asyncio
import statistics
import sys

import uvloop

from benchmarks.rig import AVAILABLE, ENDED, MIB, ROOST_COMMAND, Goal, Scheduler, link_agent, model, seldon_agent, timed
from benchmarks.scale import Run
from benchmarks.table import print_table
from roost_proto import scheduler_pb2 as pb

BASELINE = f"{sys.executable} -m benchmarks.baseline {{port}}"
REPLICAS, CALLERS = 20, 32


async def call_each(call, requests):
    async def caller():
        for request in remaining:
            await call(request)

    remaining = iter(requests)
    await asyncio.gather(*(caller() for _ in range(CALLERS)))


async def measure(command, count):
    async with Scheduler(command) as scheduler:
        api, goal, held = scheduler.api, Goal(), [set() for _ in range(REPLICAS)]
        agents = [scheduler.spawn(seldon_agent(scheduler, each, count * MIB, held[each])) for each in range(REPLICAS)]
        await scheduler.has_replicas(REPLICAS)

        async def follow():
            async for status in api.SubscribeModelStatus(pb.ModelSubscriptionRequest()):
                goal.see(status)

        async def roll_out(names):
            requests = [pb.LoadModelRequest(model=model(name)) for name in names]
            return await timed(goal.reach(names, AVAILABLE), call_each(api.LoadModel, requests))

        scheduler.spawn(follow())
        names = [f"m{each}" for each in range(count)]
        figures = {"roll out, s": await roll_out(names), "memory, MiB": scheduler.memory_mib}
        single = []
        for each in range(20):
            await asyncio.sleep(0.03)
            single.append(await roll_out([f"one-{each}"]))
        figures["one more, ms"] = 1000 * statistics.median(single)

        orphans = set(held[0])
        moved = goal.reach(orphans, AVAILABLE, also=lambda version: 0 not in version.modelReplicaState)
        agents[0].cancel()
        figures["fail over, ms a model"] = 1000 * await timed(moved) / len(orphans)
        unloads = [pb.UnloadModelRequest(model={"name": name}) for name in names]
        figures["delete, s"] = await timed(goal.reach(names, ENDED), call_each(api.UnloadModel, unloads))
        return figures


async def measure_batched(count):
    """The same rollout, through Roost's own calls and agent stream."""
    async with Scheduler() as scheduler:
        for index in range(REPLICAS):
            scheduler.spawn(link_agent(scheduler, index, count * MIB))
        await scheduler.has_replicas(REPLICAS)
        return {"roll out, s": await Run(scheduler).apply([model(f"m{each}") for each in range(count)])}


async def main(options):
    for count in options.models:
        measured, baseline, batched = [], [], []
        for _ in range(options.runs):
            measured.append(await measure(options.command, count))
            baseline.append(await measure(BASELINE, count))
            batched.append(await measure_batched(count))
        print_table({f"{count:,} models": measured, "only answers": baseline}, ratio=True)
        print_table({"Roost's own calls": batched, "only answers": baseline}, ratio=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default=ROOST_COMMAND, help="starts the scheduler, given {port} and {state}")
    parser.add_argument("--models", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--runs", type=int, default=5)
    uvloop.run(main(parser.parse_args()))
