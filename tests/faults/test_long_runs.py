"""Small by default, and full size with SOAK=1. Run with -s to read the figures."""

import asyncio
import random
from collections import Counter

import grpc
import pytest

from roost_common import limits
from roost_common.words import size
from tests.api.cluster import model, refusal
from tests.support.scripted import SeldonAgent
from tests.support.waiting import eventually

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

WRITERS, NAMES_PER_WRITER, STEADY_MODELS = 4, 10, 50
CYCLES_PER_BATCH = 500


class Writer:
    """Creates, updates and deletes its own names, and knows what the store must then hold."""

    def __init__(self, cluster, number):
        self.cluster, self.random, self.acknowledged = cluster, random.Random(number), 0
        self.uris = {f"writer-{number}-{index}": None for index in range(NAMES_PER_WRITER)}
        self.in_doubt = {}

    async def write_until_cut_off(self):
        while True:
            name = self.random.choice(list(self.uris))
            uri = None if self.uris[name] and self.random.random() < 0.3 else f"/models/{self.random.getrandbits(64)}"
            self.in_doubt = {name: uri}
            try:
                await (self.cluster.apply(model(name, uri)) if uri else self.cluster.delete(name))
            except grpc.aio.AioRpcError as error:
                return error.code().name
            self.uris[name] = uri
            self.acknowledged += 1

    def check(self, stored):
        found = {name: stored.get(name) for name in self.uris}
        assert found in (self.uris, self.uris | self.in_doubt), "an acknowledged write was lost"
        self.uris = found


async def test_rounds_of_kills_under_writes_lose_no_acknowledged_write_and_reload_no_model(cluster, full_size):
    rounds, pauses = 200 if full_size else 3, random.Random(0)
    agents = [await cluster.connect(replica, persistent=True) for replica in range(2)]
    cluster.agent_class = SeldonAgent
    agents.append(await cluster.connect(2, persistent=True))
    await cluster.apply(*(model(f"steady-{number}") for number in range(STEADY_MODELS)))
    await cluster.all_available()
    writers = [Writer(cluster, number) for number in range(WRITERS)]

    for _ in range(rounds):
        writing = asyncio.gather(*(writer.write_until_cut_off() for writer in writers))
        await asyncio.sleep(pauses.uniform(0.02, 0.5))  # Some kills come before the agents are back from the last.
        cluster.scheduler.kill()
        assert set(await writing) == {"UNAVAILABLE"}
        await cluster.start()
        statuses = (await cluster.models()).values()
        stored = {each.modelName: each.versions[0].modelDefn.modelSpec.uri for each in statuses if not each.deleted}
        for writer in writers:
            writer.check(stored)

    wanted = sorted([(name, (await cluster.rolled_out(name)).version) for name in stored])
    await eventually(lambda: sorted(copy for a in agents for copy in a.copies) == wanted, "only what is wanted is held")
    loads = Counter((order.name, order.version) for agent in agents for order in agent.told("load"))
    assert [copy for copy, times in loads.items() if times > 1] == []
    assert not [order for agent in agents for order in agent.told("unload") if order.name.startswith("steady")]
    print(f"{rounds} kills, {sum(each.acknowledged for each in writers):,} acknowledged writes, {len(loads):,} loads")


@pytest.mark.slow
async def test_creating_and_deleting_fresh_names_for_ever_takes_no_more_memory_or_store(cluster, full_size):
    half, draws = 100_000 if full_size else 2 * limits.TOMBSTONES, random.Random(0)
    agent = await cluster.connect()

    async def cycle():
        names = [f"m{draws.getrandbits(64):016x}" for _ in range(CYCLES_PER_BATCH)]
        await cluster.apply(*map(model, names))
        await cluster.reaches(names[-1], "ModelAvailable")
        await cluster.delete(*names)
        await cluster.reaches(names[-1], "ModelTerminated")
        agent.orders.clear()
        return names

    async def footprint_after(cycles):
        for _ in range(cycles // CYCLES_PER_BATCH):
            await cycle()
        files = cluster.scheduler.state_dir.glob("store.db*")
        return cluster.process.memory_info().rss, sum(file.stat().st_size for file in files)

    oldest = await cycle()
    (memory, store), (later_memory, later_store) = await footprint_after(half), await footprint_after(half)
    print(f"after {half:,} cycles: {size(memory)} of memory, {size(store)} of store")
    print(f"after {2 * half:,} cycles: {size(later_memory)} of memory, {size(later_store)} of store")
    assert later_memory <= 1.1 * memory
    assert later_store <= 1.1 * store
    assert not agent.copies
    assert len(await cluster.events()) == limits.EVENTS
    assert (await refusal(cluster.models(oldest[0])))[0] == "NOT_FOUND"
