"""Each feature on a cluster and on one ten times its size: `python -m benchmarks.wide`.

A cluster has a replica for each 100 models. The figure is the scheduler's CPU time, which the agents' share of the
machine does not blur. It needs PostgreSQL, from `make programs`.
"""

import argparse
import asyncio
from contextlib import asynccontextmanager
from random import Random

import uvloop

from benchmarks.rig import AVAILABLE, MIB, ROOST_COMMAND, UNPLACED, Scheduler, link_agent, model
from benchmarks.scale import Run
from benchmarks.table import print_table
from roost_proto import control_pb2, jobs_pb2
from tests.support.postgres import PostgresServer

PER_REPLICA = 100


@asynccontextmanager
async def cluster(count, profile=lambda index: {}, room=4, command=ROOST_COMMAND):
    """It has `room` times the memory that `count` models of 1 MiB take."""
    async with Scheduler(command) as scheduler:
        run, replicas = Run(scheduler), count // PER_REPLICA
        for index in range(replicas):
            scheduler.spawn(link_agent(scheduler, index, room * PER_REPLICA * MIB, **profile(index)))
        await scheduler.has_replicas(replicas)
        yield run


async def cost(run, *work):
    before = run.scheduler.cpu_seconds
    await asyncio.gather(*work)
    return run.scheduler.cpu_seconds - before


def models(count, word="m", **options):
    return [model(f"{word}{each}", **options) for each in range(count)]


def names(count):
    return [f"m{each}" for each in range(count)]


async def read_all(stream):
    async for _ in stream:
        pass


async def daily_work(count):
    async with cluster(count, lambda index: {"server": f"pool-{index % 2}"}) as run:
        yield "roll out", await cost(run, run.apply(models(count)))
        yield "apply again, unchanged", await cost(run, run.submit("model", models(count)))
        yield "list", await cost(run, read_all(run.control.GetModels(control_pb2.GetModelsRequest())))
        rehearsal = control_pb2.ApplyRequest(objects=[{"model": model("new")}], dry_run=True)
        yield "a dry run", await cost(run, run.control.Apply(rehearsal))
        updated = run.goal.reach(names(count), AVAILABLE, also=lambda version: version.version == 2)
        yield "update all", await cost(run, updated, run.submit("model", models(count, memory=MIB + 1)))
        pairs = zip(names(count)[::10], names(count)[1::10], strict=True)
        splits = [{"name": pair[0], "candidates": [{"name": each, "weight": 1} for each in pair]} for pair in pairs]
        yield "an experiment for each ten models", await cost(run, run.submit("experiment", splits))
        yield "drain half", await cost(run, read_all(run.control.Drain(control_pb2.ReplicaSelector(server="pool-0"))))
        yield "delete all", await cost(run, run.delete(names(count)))


async def selectors(count):
    random, racks = Random(1), count // PER_REPLICA // 2
    async with cluster(count, lambda index: {"labels": {"rack": str(index % racks)}}) as run:
        chosen = [model(name, selector={"rack": str(random.randrange(racks))}) for name in names(count)]
        yield "roll out, each to a rack of two", await cost(run, run.apply(chosen))


async def zones(count):
    async with cluster(count, lambda index: {"labels": {"zone": str(index % 3)}}) as run:
        spread = models(count // 3, replicas=3, spreadBy="zone")
        yield "roll out over three zones", await cost(run, run.apply(spread))


async def many_servers(count):
    async with cluster(count, lambda index: {"server": f"pool-{index}"}) as run:
        yield "roll out, with a server for each replica", await cost(run, run.apply(models(count)))


async def full_cluster(count):
    async with cluster(count, room=1) as run:
        yield "fill to the brim", await cost(run, run.apply(models(count)))
        hopeless = [model(f"waiting{each}", memory=MIB + each) for each in range(count // 10)]
        yield "a tenth more, of all sizes, that wait", await cost(run, run.apply(hopeless, UNPLACED))
        yield "a tenth more that evict", await cost(run, run.apply(models(count // 10, "urgent", priority=1)))


async def jobs(count):
    async def all_succeed():
        left = count // 10
        async for batch in run.control.GetJobs(control_pb2.GetJobsRequest(watch=True)):
            if not (left := left - sum(each.state == jobs_pb2.JobStatus.Succeeded for each in batch.jobs)):
                return

    async with cluster(count, lambda index: {"workshop": {"millicpus": 400, "machine": str(index)}}) as run:
        group = {"name": "worker", "count": 1, "command": ["true"]}
        queued = [{"name": name, "groups": [group]} for name in names(count // 10)]
        yield "a job for each ten models", await cost(run, all_succeed(), run.submit("job", queued))


async def postgres(count):
    with PostgresServer() as server:
        async with cluster(count, command=f"{ROOST_COMMAND} --database {server.new_database()}") as run:
            yield "roll out, on PostgreSQL", await cost(run, run.apply(models(count)))


SCENARIOS = {each.__name__: each for each in (daily_work, selectors, zones, many_servers, full_cluster, jobs, postgres)}


async def measure(scenarios, count):
    return {f"{label}, s": seconds for each in scenarios async for label, seconds in SCENARIOS[each](count)}


async def main(options):
    columns = {count: [] for count in (10 * options.models, options.models)}
    for _ in range(options.runs):
        for count, runs in columns.items():
            runs.append(await measure(options.only, count))
    print_table({f"{count:,} models": runs for count, runs in columns.items()}, ratio=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=3000, help="in the smaller cluster")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=3)
    uvloop.run(main(parser.parse_args()))
