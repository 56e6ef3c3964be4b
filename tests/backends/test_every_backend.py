"""One set of stories for real MLServer, Triton and llama.cpp, each behind a real scheduler and gateway."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.backends.kinds import KINDS
from tests.placement.rig import Cluster, sleepy
from tests.support.agents import START_PATIENCE, gone
from tests.support.processes import free_port_pair
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: kind.backend)
def kind(request):
    return request.param


def test_a_model_answers_through_the_gateway_and_leaves_nothing_when_deleted(kind, cluster, agent, tmp_path):
    cluster.serve(kind.model("kept", tmp_path / "kept", 2), kind.model("brief", tmp_path / "brief", 3))
    assert (kind.ask(cluster, "kept"), kind.ask(cluster, "brief")) == (2, 3)

    cluster.scheduler.delete("brief")

    until(lambda: agent.artifacts() == ["kept_1"], "its files go")
    assert kind.ask_at(agent.address, "brief_1") is None
    assert not kind.processes_of(agent, "brief_1")
    assert (kind.ask(cluster, "kept"), kind.ask(cluster, "brief")) == (2, None)


def test_an_update_fails_no_request(kind, cluster, agent, tmp_path):
    cluster.serve(kind.model("updated", tmp_path / "old", 2))
    answers, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.01):
            answers.append(kind.ask(cluster, "updated"))

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        try:
            until(lambda: answers, "the old version answers")
            cluster.apply(kind.model("updated", tmp_path / "new", 5))
            until(lambda: agent.artifacts() == ["updated_2"] and answers[-1] == 5, "only the new version is left")
        finally:
            done.set()
    asking.result()
    assert set(answers) == {2, 5}


def test_a_corrupt_artifact_fails_in_the_servers_words_until_it_is_mended(kind, cluster, tmp_path):
    cluster.serve(kind.model("sound", tmp_path / "sound", 2))

    cluster.apply(kind.corrupt_model("corrupt", tmp_path / "corrupt"))

    assert kind.complaint in cluster.scheduler.failure("corrupt")
    assert kind.ask(cluster, "sound") == 2
    cluster.serve(kind.model("corrupt", tmp_path / "mended", 4))
    assert kind.ask(cluster, "corrupt") == 4


def test_a_sleeping_model_is_woken_by_a_request(kind, cluster, agent, tmp_path):
    cluster.apply(kind.model("sleeper", tmp_path, 3, sleepy(idle_seconds=1)))
    cluster.sleeps("sleeper")
    assert kind.ask_at(agent.address, "sleeper_1") is None

    assert kind.ask(cluster, "sleeper") == 3
    assert cluster.loads("sleeper") == 2


def test_a_crashed_server_is_restarted_with_its_models_and_leaves_no_process(kind, cluster, agent, tmp_path):
    cluster.serve(kind.model("survivor", tmp_path, 2))
    server = kind.server_of(agent)
    processes = [server, *server.children(recursive=True)]

    server.kill()

    until(lambda: cluster.loads("survivor") == 2, "it is loaded again", START_PATIENCE)
    until(lambda: kind.ask(cluster, "survivor") == 2, "it answers again")
    assert all(map(gone, processes))


def test_an_attached_server_outlasts_its_agent_and_is_refilled_after_its_own_restart(kind, tmp_path):
    port, work_dir = free_port_pair(), tmp_path / "pool-0"
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(kind.start_by_hand(work_dir, port))
        cluster = stack.enter_context(Cluster(tmp_path, [*kind.flags, "--attach", f"127.0.0.1:{port}"]))
        [agent] = cluster.agents
        cluster.serve(kind.model("guest", tmp_path / "guest", 2))
        assert kind.ask(cluster, "guest") == 2

        agent.kill()
        assert kind.ask_at(f"127.0.0.1:{port}", "guest_1") == 2
        agent.start()
        agent.connected()
        cluster.scheduler.reaches("guest", "ModelAvailable")
        assert cluster.loads("guest") == 0

        server.kill()
        server.wait()
        stack.enter_context(kind.start_by_hand(work_dir, port))
        until(lambda: cluster.loads("guest") == 1, "it is loaded again", START_PATIENCE)
        until(lambda: kind.ask(cluster, "guest") == 2, "it answers again")
        cluster.clear()
