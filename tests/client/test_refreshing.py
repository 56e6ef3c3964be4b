"""New content at an old URI, and failed loads, with an agent whose bucket is a dict."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

import roost
from roost import Check
from roost_common import transport
from roost_proto import link_pb2, link_pb2_grpc
from tests.support.scripted import open_channel
from tests.support.waiting import PATIENCE, eventually

URI = "s3://bucket/nightly"
BROKEN = "broken"
TRACEBACK = 'Traceback (most recent call last):\n  File "model.py", line 1\nImportError: \x1b[2Jhelper'


class Agent:
    """A load takes what the bucket holds when it begins, and ends only while `may_finish` is set."""

    def __init__(self, scheduler):
        self.scheduler, self.bucket, self.begun, self.holdings = scheduler, {URI: "monday"}, [], {}
        self.may_finish = asyncio.Event()
        self.may_finish.set()

    @asynccontextmanager
    async def connected(self):
        hello = {"server": "nightly", "memory_bytes": 2**30, "knows_content": True, "holdings": self.holdings.values()}
        self._outbox = asyncio.Queue()
        self._send(hello=hello)

        async def messages():
            while True:
                yield await self._outbox.get()

        async with open_channel(self.scheduler.address) as channel, asyncio.TaskGroup() as self._tasks:
            call = link_pb2_grpc.AgentsStub(channel).Link(messages(), metadata=transport.bearer(self.scheduler.token))
            self._obey(await call.read())
            listening = self._tasks.create_task(self._listen(call))
            yield self
            listening.cancel()

    async def _listen(self, call):
        while True:
            self._obey(await call.read())

    def _obey(self, orders):
        for each in orders.assignments:
            self.begun.append(each.content.fingerprint or self.bucket[URI])
            self._tasks.create_task(self._load(each, self.begun[-1]))
        for each in orders.removals:
            self.holdings.pop(each.version, None)
            self._report(each, state="UNLOADED")
        for each in orders.inspections:
            found = {"content": {"fingerprint": self.bucket[URI]}} if self.bucket else {"error": "access denied"}
            self._send(finding={"request": each.request, **found})
        for each in orders.log_requests:
            self._send(log={"request": each.request, "data": f"of {each.model or 'all'}\n".encode(), "end": True})

    async def _load(self, assignment, fingerprint):
        await self.may_finish.wait()
        if fingerprint == BROKEN:
            return self._report(assignment, state="FAILED", error="cannot import helper", details=TRACEBACK)
        outcome = {"state": "LOADED", "content": {"fingerprint": fingerprint}}
        self.holdings[assignment.version] = {"assignment": assignment, **outcome}
        return self._report(assignment, **outcome)

    def _report(self, order, **outcome):
        name = getattr(order, "name", None) or order.model.meta.name
        self._send(reports={"reports": [{"name": name, "version": order.version, "ticket": order.ticket, **outcome}]})

    def _send(self, **message):
        self._outbox.put_nowait(link_pb2.AgentMessage(**message))


@pytest.fixture
def agent(cluster):
    return Agent(cluster.scheduler)


@pytest.fixture
def nightly(cluster):
    return cluster.model("nightly", storageUri=URI, requirements=[], server="nightly")


async def aside(call, *arguments, **settings):
    return await asyncio.to_thread(call, *arguments, **settings)


async def content_after(cluster, results):
    [status] = await aside(cluster.client.wait, results, timeout=PATIENCE)
    return status.versions[0].fingerprint


async def test_an_apply_or_a_refresh_rolls_out_new_content_and_only_that(cluster, agent, nightly):
    client = cluster.client
    async with agent.connected():
        assert await content_after(cluster, client.apply(nightly)) == "monday"
        assert [(each.change, each.check) for each in await aside(client.apply, nightly)] == [
            ("unchanged", Check.SAME_CONTENT)
        ]

        agent.bucket[URI] = "tuesday"
        nightly["metadata"]["labels"] = {"changed": "too"}
        assert await content_after(cluster, await aside(client.apply, nightly)) == "tuesday"

        agent.bucket[URI] = "wednesday"
        output = await aside(cluster.ok, "refresh", "nightly", "--wait")
        assert output.startswith("model/nightly changed: there is new content at its URI\n")
        assert agent.begun == ["monday", "tuesday", "wednesday"]

        agent.bucket.clear()
        with pytest.raises(roost.CheckFailed, match="model/nightly: access denied"):
            await aside(client.apply, nightly)


@pytest.mark.parametrize("old", ["monday", BROKEN])
async def test_content_that_changes_during_the_first_load_is_not_missed(cluster, agent, nightly, old):
    async with agent.connected():
        agent.bucket[URI] = old
        agent.may_finish.clear()
        cluster.client.apply(nightly)
        await eventually(lambda: agent.begun, "the load has begun")

        agent.bucket[URI] = "tuesday"
        [result] = await aside(cluster.client.apply, nightly)
        assert result.check is Check.TOO_EARLY
        agent.may_finish.set()
        assert await content_after(cluster, result) == "tuesday"


@pytest.mark.parametrize("is_retrying", [False, True])
async def test_a_mended_artifact_is_waited_for_and_the_old_failure_is_not_reported(
    cluster, agent, nightly, is_retrying
):
    async with agent.connected():
        agent.bucket[URI] = BROKEN
        with pytest.raises(roost.WaitFailed, match="cannot import helper"):
            await content_after(cluster, cluster.client.apply(nightly))
        agent.may_finish.clear()
        if is_retrying:
            await eventually(lambda: cluster.client.model("nightly").versions[0].copies[0].is_coming, "it retries")

        agent.bucket[URI] = "mended"
        results = await aside(cluster.client.apply, nightly)
        asyncio.get_running_loop().call_later(0.1, agent.may_finish.set)
        assert await content_after(cluster, results) == "mended"


@pytest.mark.slow
async def test_with_no_agent_the_check_is_a_warning_and_a_wait_makes_it_later(cluster, agent, nightly):
    async with agent.connected():
        await content_after(cluster, cluster.client.apply(nightly))
    await eventually(lambda: not cluster.client.model("nightly").available_replicas, "the agent has left")
    agent.bucket[URI] = "tuesday"
    code, output, errors = cluster.run("apply", "-f", "-", stdin=json.dumps(nightly))
    assert (code, output) == (0, "model/nightly unchanged\n")
    assert errors.startswith("warning: not yet checked for new content: model/nightly: no agent")
    assert cluster.run("refresh", "nightly", "--wait", "--timeout", "1s")[0] == 3

    with cluster.start("refresh", "nightly", "--wait") as command:
        assert command.stdout.readline() == "model/nightly unchanged\n"
        async with agent.connected():
            assert await aside(command.wait, PATIENCE) == 0
            assert cluster.client.model("nightly").versions[0].fingerprint == "tuesday"
        assert "model/nightly changed" in command.stdout.read()


@pytest.mark.slow
async def test_a_failed_update_shows_what_serves_and_why_it_failed(cluster, agent, nightly):
    async with agent.connected():
        await content_after(cluster, cluster.client.apply(nightly))
        agent.bucket[URI] = BROKEN
        assert (await aside(cluster.run, "refresh", "nightly", "--wait"))[0] == 1

        explanation = await aside(cluster.ok, "explain", "model", "nightly")
        assert "  ImportError: \\x1b[2Jhelper\n" in explanation
        for words in ("failed so far", "Traceback", "monday", BROKEN):
            assert words in explanation
        assert "The next retry is at" in explanation or "another is under way" in explanation
        heading, row = (await aside(cluster.ok, "get", "models")).splitlines()
        assert row[heading.index("SERVING") :].startswith(f"version {cluster.client.model('nightly').version - 1} ")
        assert await aside(cluster.ok, "logs", "model", "nightly") == "[nightly/0] of nightly\n"
        assert await aside(cluster.ok, "logs", "server", "nightly") == "[nightly/0] of all\n"
