"""Too many at once, and those who do not read."""

import asyncio
import contextlib
import resource
import time

import pytest

from roost_common import limits, transport
from roost_proto import link_pb2, link_pb2_grpc, scheduler_pb2_grpc
from roost_proto import scheduler_pb2 as pb
from tests.api.cluster import experiment, model, refusal, state_of
from tests.support.scripted import open_channel, with_token
from tests.support.waiting import eventually


def annotated(name, note):
    return model(name, meta={"kubernetesMeta": {"annotations": {"note": note}}})


@contextlib.contextmanager
def open_files(limit):
    """For this process, and those that it starts meanwhile."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


async def test_a_subscriber_that_does_not_read_holds_up_nobody_and_later_gets_the_newest_state(cluster):
    updates, padding = 200, "x" * 100_000
    async with open_channel(cluster.scheduler.address) as channel:
        api = with_token(scheduler_pb2_grpc.SchedulerStub(channel), cluster.scheduler.token)
        await cluster.apply(annotated("iris", ""))
        idle = api.SubscribeModelStatus(pb.ModelSubscriptionRequest())
        await idle.read()
        seen = cluster.subscribe()
        for update in range(1, updates + 1):
            await cluster.apply(annotated("iris", f"{update} {padding}"))

        def is_last(version):
            return version.kubernetesMeta.annotations["note"].startswith(f"{updates} ")

        await eventually(lambda: is_last(seen["iris"]), "the subscriber that reads is up to date")
        backlog = 0
        while not is_last((await idle.read()).versions[0]):
            backlog += 1
    assert backlog < updates / 2


@pytest.mark.slow
async def test_a_thousand_agents_that_reconnect_at_once_reload_nothing(cluster):
    with open_files(4096):
        agents = await asyncio.gather(*(cluster.connect(replica, persistent=True) for replica in range(1000)))
        await cluster.apply(*(model(f"m{number}") for number in range(3000)))
        await cluster.all_available()

        await cluster.restart()
        started = time.monotonic()
        await eventually(lambda: all(agent.hellos > 1 for agent in agents), "every agent is back")
        print(f"1,000 agents were back {time.monotonic() - started:.1f} s after the scheduler listened")
        await cluster.all_available()
        assert sum(len(agent.orders) for agent in agents) == 3000


async def test_a_low_default_limit_on_open_files_does_not_keep_agents_out(cluster):
    with open_files(128):
        await cluster.restart()
    for replica in range(150):
        await asyncio.wait_for(cluster.connect(replica), 10)


@pytest.mark.slow
async def test_a_burst_of_calls_is_answered_in_full(cluster):
    requests = (pb.LoadModelRequest(model=model(f"m{number}")) for number in range(5000))
    await asyncio.gather(*map(cluster.api.LoadModel, requests))
    assert len(await cluster.models()) == 5000


@pytest.mark.slow
async def test_replicas_beyond_the_limit_are_refused(cluster):
    stub = link_pb2_grpc.AgentsStub(cluster.channel)

    async def join(replica):
        call = stub.Link(metadata=transport.bearer(cluster.scheduler.token))
        await call.write(link_pb2.AgentMessage(hello={"server": "pool", "replica": replica}))
        await call.read()
        return call

    connected = []
    for start in range(0, limits.REPLICAS, 500):
        connected += await asyncio.gather(*map(join, range(start, start + 500)))
    code, message = await refusal(join(limits.REPLICAS))
    assert code == "RESOURCE_EXHAUSTED"
    assert str(limits.REPLICAS) in message


@pytest.mark.slow
async def test_a_replica_is_never_given_more_copies_than_its_next_hello_may_list(cluster):
    agent = await cluster.connect()
    names = [f"m{number}" for number in range(limits.COPIES_PER_REPLICA + 1)]
    for start in range(0, len(names), limits.BATCH_OBJECTS):
        await cluster.apply(*(model(name, memoryBytes=1) for name in names[start : start + limits.BATCH_OBJECTS]))

    async def last_is_decided():
        return state_of(await cluster.newest(names[-1])) != "ModelProgressing"

    await eventually(last_is_decided, "every model has had its turn", patience=120)
    await cluster.disconnect(agent)
    await agent.connect()


async def test_a_subscriber_that_does_not_read_does_not_keep_the_scheduler_from_stopping(cluster):
    await cluster.apply(*(annotated(f"m{number}", "x" * 200_000) for number in range(50)))
    idle = cluster.api.SubscribeModelStatus(pb.ModelSubscriptionRequest())
    await idle.read()
    await cluster.servers()
    cluster.stop()


@pytest.mark.slow
async def test_models_as_large_as_allowed_can_still_be_listed(cluster):
    names = [f"m{number}" for number in range(150)]
    await cluster.apply(*(annotated(name, "x" * (limits.DEFINITION_BYTES - 100)) for name in names))
    assert len(await cluster.models()) == len(names)


async def cost(cluster, work):
    """The scheduler's own processor time, which other load on the machine hardly changes."""
    before = cluster.process.cpu_times().user
    await work
    return cluster.process.cpu_times().user - before


@pytest.mark.slow
async def test_a_chain_of_mirrors_costs_about_as_much_as_unrelated_experiments(cluster):
    def batch(mirror_of):
        for number in range(4000):
            mirror = {"name": mirror_of(number), "percent": 1}
            yield experiment(f"e{number}", {f"m{number + 1}": 1}, default=f"m{number + 1}", mirror=mirror)

    unrelated = await cost(cluster, cluster.apply(*batch(lambda number: "shadow"), dry_run=True))
    chained = await cost(cluster, cluster.apply(*batch(lambda number: f"m{number}"), dry_run=True))
    assert chained < 5 * unrelated + 0.1


@pytest.mark.slow
async def test_declaring_servers_costs_about_the_same_however_many_models_wait(cluster):
    def servers(word):
        return (pb.ServerNotify(name=f"{word}-{number}", expectedReplicas=1) for number in range(2000))

    alone = await cost(cluster, cluster.apply(*servers("early")))
    await cluster.apply(*(model(f"m{number}", server="absent") for number in range(3000)))
    await cluster.reaches("m2999", "ScheduleFailed")
    among_waiters = await cost(cluster, cluster.apply(*servers("late")))
    assert among_waiters < 5 * alone + 0.1


@pytest.mark.slow
async def test_a_waiting_model_costs_about_the_same_however_many_replicas_refuse_it(cluster):
    async def apply_waiters(word):
        await cluster.apply(*(model(f"{word}-{number}", requirements=["gpu"]) for number in range(2000)))
        await cluster.reaches(f"{word}-1999", "ScheduleFailed")

    await cluster.connect(0)
    on_one = await cost(cluster, apply_waiters("early"))
    await asyncio.gather(*(cluster.connect(replica) for replica in range(1, 500)))
    on_many = await cost(cluster, apply_waiters("late"))
    assert on_many < 5 * on_one + 0.1
