"""Faults that strike a real agent and its MLServer in the middle of their work."""

import asyncio
import errno
import os

import pytest

from tests.api.cluster import Cluster, fresh, model
from tests.faults.disks import full_disk
from tests.support.agents import START_PATIENCE, AgentProcess
from tests.support.models import python_model
from tests.support.processes import SchedulerProcess
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    with SchedulerProcess(folder) as scheduler, AgentProcess(scheduler, folder) as agent:
        yield scheduler, agent.connected()


@pytest.fixture
def agent(processes):
    return processes[1]


@pytest.fixture
async def cluster(processes, agent):
    cluster = Cluster(processes[0])
    yield cluster
    await cluster.delete(*await cluster.models())
    await eventually(lambda: not agent.artifacts(), "every artifact is removed")
    await cluster.close()
    assert "Traceback" not in agent.output + cluster.scheduler.output


def pausing(mark, gate):
    """Python that leaves a mark, and then waits for the gate to exist."""
    return f"open({str(mark)!r}, 'a').write('x')\nwhile not os.path.exists({str(gate)!r}): await asyncio.sleep(0.02)"


def with_unload(artifact, code):
    with (artifact.folder / "model.py").open("a") as source:
        body = "".join(f"        {line}\n" for line in [*code.splitlines(), "return True"])
        source.write(f"\n    async def unload(self):\n{body}")
    return artifact


async def answers(agent, name, artifact, version=1):
    await eventually(
        lambda: agent.predict(name, version) == pytest.approx(artifact.expected), f"{name} answers", START_PATIENCE
    )


@pytest.mark.parametrize("victim", ["scheduler", "agent", "server"])
async def test_a_load_an_update_and_a_delete_all_finish_after_a_kill(cluster, agent, tmp_path, victim):
    loading, updating, deleting, idle = map(fresh, ("loading", "updating", "deleting", "idle"))
    gate, marks = tmp_path / "gate", {name: tmp_path / name for name in (loading, updating, deleting)}
    plain = python_model(tmp_path / "plain")
    first = python_model(tmp_path / "first", 3, on_load=pausing(marks[loading], gate))
    second = python_model(tmp_path / "second", 5, on_load=pausing(marks[updating], gate))
    last = with_unload(python_model(tmp_path / "last"), pausing(marks[deleting], gate))
    for name, artifact in ((idle, plain), (updating, plain), (deleting, last)):
        await cluster.serve(model(name, artifact.uri))
    await cluster.apply(model(loading, first.uri), model(updating, second.uri))
    await cluster.delete(deleting)
    await eventually(lambda: all(mark.exists() for mark in marks.values()), "all three are under way")

    if victim == "scheduler":
        cluster.scheduler.kill()
        await answers(agent, updating, plain)
        gate.touch()
        await answers(agent, loading, first)
        await cluster.start()
    elif victim == "agent":
        agent.kill()
        gate.touch()
        agent.start()
        agent.connected()
    else:
        agent.server_process().kill()
        gate.touch()

    for name, artifact, version in ((idle, plain, 1), (loading, first, 1), (updating, second, 2)):
        await answers(agent, name, artifact, version)
        assert (await cluster.rolled_out(name)).version == version
    await cluster.reaches(deleting, "ModelTerminated")
    wanted = sorted([f"{idle}_1", f"{loading}_1", f"{updating}_2"])
    await eventually(lambda: agent.artifacts() == wanted, "the agent holds what is wanted and no more")
    assert agent.predict(deleting) is agent.predict(updating) is None
    if victim == "scheduler":
        assert [mark.read_text() for mark in marks.values()] == ["x"] * 3, "work was done twice"


async def test_an_update_whose_download_stalls_leaves_the_old_version_serving_and_gives_way(cluster, agent, tmp_path):
    name, asked, hung_up = fresh("iris"), asyncio.Event(), asyncio.Event()

    async def stall(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\nhalf")
        asked.set()
        await reader.read()
        writer.close()
        hung_up.set()

    old, new = python_model(tmp_path / "old"), python_model(tmp_path / "new", 3)
    await cluster.serve(model(name, old.uri))
    async with await asyncio.start_server(stall, "127.0.0.1", 0) as web:
        await cluster.apply(model(name, f"http://127.0.0.1:{web.sockets[0].getsockname()[1]}/model.joblib"))
        await eventually(asked.is_set, "the download starts")
        assert "version 1 keeps serving" in (await cluster.reaches(name, "ModelProgressing")).state.reason
        await answers(agent, name, old)

        await cluster.serve(model(name, new.uri))
        await eventually(hung_up.is_set, "the download is given up")
    assert agent.artifacts() == [f"{name}_3"]


async def test_an_agent_with_a_full_disk_keeps_serving_still_unloads_and_loads_once_there_is_room(
    cluster, agent, tmp_path
):
    kept, deleted, late = map(fresh, ("kept", "deleted", "late"))
    artifact = python_model(tmp_path / "artifact")
    for name in (kept, deleted):
        await cluster.serve(model(name, artifact.uri))

    with full_disk(agent):
        await cluster.apply(model(late, artifact.uri))
        assert os.strerror(errno.EFBIG) in (await cluster.reaches(late, "ModelFailed")).state.reason
        await cluster.delete(deleted)
        await cluster.reaches(deleted, "ModelTerminated")
        await answers(agent, kept, artifact)
    await cluster.rolled_out(late)
    assert agent.artifacts() == sorted([f"{kept}_1", f"{late}_1"])
