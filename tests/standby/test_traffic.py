"""The leader is lost again and again, under writes and under traffic through a real gateway to real MLServers."""

import asyncio
import contextlib
import itertools
import os
import random
import signal
import statistics
import time

import pytest

import roost
from tests.faults.traffic import Traffic
from tests.standby.pair import manifest
from tests.support.models import python_model
from tests.support.processes import RoostProcess, free_port, listens
from tests.support.waiting import eventually, until

pytestmark = [pytest.mark.programs, pytest.mark.soak]


class Writer:
    """Applies one new model after another, through a client that knows both schedulers."""

    def __init__(self, client):
        self._client, self._stopping = client, False
        self.acknowledged, self.errors = {}, []  # When each name was.

    @contextlib.asynccontextmanager
    async def running(self):
        writing = asyncio.ensure_future(asyncio.to_thread(self._write))
        try:
            yield
        finally:
            self._stopping = True
            await writing

    async def longest_gap(self, since):
        """Waits for writes to flow, and returns the longest that they paused."""
        goal = len(self.acknowledged) + 5
        await eventually(lambda: len(self.acknowledged) >= goal, "writes resume")
        times = [since, *(each for each in list(self.acknowledged.values()) if each > since)]
        return max(later - earlier for earlier, later in itertools.pairwise(times))

    def _write(self):
        for name in (f"written-{number}" for number in itertools.count()):
            if self._stopping:
                return
            try:
                self._client.apply(manifest(name))
                self.acknowledged[name] = time.monotonic()
            except roost.RoostError as error:
                self.errors.append(str(error))
            time.sleep(0.01)


@pytest.mark.timeout(900)
async def test_losing_the_leader_loses_no_write_fails_no_request_and_reloads_no_model(pair, tmp_path):
    kills, stops, freezes = (50, 10, 3) if os.environ.get("SOAK") == "1" else (3, 1, 1)
    signals = [signal.SIGKILL] * kills + [signal.SIGTERM] * stops + [signal.SIGSTOP] * freezes
    agents, port = [pair.start_agent(replica=replica) for replica in range(2)], free_port()
    gateway = f"127.0.0.1:{port}"
    pair.enter_context(RoostProcess("gateway", "--listen", gateway, log=tmp_path / "gateway.log", env=pair.client_env))
    until(lambda: listens(port) and all(agent.connected() for agent in agents), "all have started")
    artifact = python_model(tmp_path / "iris", on_predict="await asyncio.sleep(0.03)")
    iris = manifest("iris", artifact.uri, replicas=1)  # With a spare replica, on which it could be loaded again.
    pair.client.apply_and_wait(iris)

    writer, pauses, gaps, returns = Writer(pair.new_client()), random.Random(0), {}, {}
    async with Traffic(gateway, "iris") as traffic, writer.running():
        for ending in signals:
            leader = await asyncio.to_thread(pair.leader)
            hellos = [len(agent.events("connected")) for agent in agents]
            await asyncio.sleep(pauses.uniform(0, 0.25))
            lost_at = time.monotonic()
            leader.process.send_signal(ending)
            if ending != signal.SIGSTOP:
                await asyncio.to_thread(leader.process.wait)
            gaps.setdefault(ending, []).append(await writer.longest_gap(lost_at))
            for agent, before in zip(agents, hellos, strict=True):
                await asyncio.to_thread(agent.connected, before + 1)
            returns.setdefault(ending, []).append(time.monotonic() - lost_at)
            await traffic.flows()
            if ending == signal.SIGSTOP:
                leader.process.send_signal(signal.SIGCONT)
                await eventually(
                    lambda resumed=leader: "stepping down" in resumed.output.rpartition("leading")[2], "it wakes"
                )
            else:
                await asyncio.to_thread(leader.start)

    for ending, seconds in gaps.items():
        print(
            f"{len(seconds)} x {ending.name}: writes paused for {statistics.median(seconds):.2f} s (median), "
            f"{max(seconds):.2f} s at most; agents were back within {max(returns[ending]):.2f} s"
        )
    print(f"{len(writer.acknowledged):,} writes acknowledged, {len(writer.errors)} failed; {traffic}")
    assert writer.acknowledged.keys() <= pair.names()
    assert (writer.errors, traffic.failures) == ([], [])
    assert sum(len(agent.events("loaded")) for agent in agents) == 1

    # The gateway follows the last leader too.
    pair.client.apply_and_wait(manifest("late", artifact.uri, replicas=1))
    async with Traffic(gateway, "late") as traffic:
        await traffic.flows()
    assert traffic.failures == []
