"""Two real schedulers on a real PostgreSQL."""

import asyncio
import signal
import subprocess
from types import SimpleNamespace

import psutil
import pytest

import roost
from tests.api.cluster import Cluster, complaint, model, refusal
from tests.faults.proxy import Proxy
from tests.standby.pair import health, manifest
from tests.support.postgres import PASSWORD, sql
from tests.support.processes import ROOST, SchedulerProcess, SharingScheduler, free_port
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.programs


def cluster_at(scheduler, token):
    return Cluster(SimpleNamespace(address=scheduler.address, token=token))


async def test_a_standby_says_so_until_the_leader_stops_and_then_takes_the_same_token(pair):
    first, second = pair.schedulers
    assert [health(first), health(second), health(second, "liveness")] == ["SERVING", "NOT_SERVING", "SERVING"]
    caller, stranger = cluster_at(second, pair.token), cluster_at(second, "a-guess")
    assert await refusal(caller.apply(model("early"))) == ("UNAVAILABLE", "it stands by")
    pair.client.apply(manifest("before"))

    first.process.terminate()
    assert first.process.wait() == 0
    assert first.address not in sql(pair.url, "SELECT holder FROM lease")[0][0], "it gave the lease up"
    pair.client.apply(manifest("after"))
    assert set(await caller.models()) == {"before", "after"}
    assert health(second) == "SERVING"
    assert (await refusal(stranger.apply(model("guess"))))[0] == "UNAUTHENTICATED"
    assert pair.token.encode() not in sql(pair.url, "SELECT token_digest FROM meta")[0][0]
    await asyncio.gather(caller.close(), stranger.close())


def test_a_token_that_is_given_replaces_the_old_one(postgres, tmp_path):
    url = postgres.new_database()
    with SharingScheduler(tmp_path, url) as scheduler:
        old = scheduler.token
        scheduler.process.terminate()
        scheduler.process.wait()
    with SharingScheduler(tmp_path, url, "--token", "new") as scheduler:
        with roost.Client(scheduler.address, token="new") as client:
            assert client.models() == []
        with roost.Client(scheduler.address, token=old) as client, pytest.raises(roost.AccessDenied):
            client.models()


async def test_a_leader_that_was_frozen_past_its_lease_changes_nothing(pair):
    first, second = pair.schedulers
    old, new = cluster_at(first, pair.token), cluster_at(second, pair.token)
    agent = await old.connect()
    await old.serve(model("iris"))
    agent.failures["/models/broken"] = "it is corrupt"
    await old.apply(model("broken", "/models/broken"))
    await old.reaches("broken", "ModelFailed")

    first.process.send_signal(signal.SIGSTOP)
    await eventually(lambda: health(second) == "SERVING", "the standby takes over")
    agent.orders.clear()
    # The old leader has this to write, and a retry of the failed load to order, which needs no write.
    late = asyncio.ensure_future(refusal(old.delete("iris")))
    await new.apply(model("newer", replicas=0))
    first.process.send_signal(signal.SIGCONT)

    assert (await late)[0] == "UNAVAILABLE"
    assert (await agent.ended()).code().name == "UNAVAILABLE"
    await eventually(lambda: health(first) == "NOT_SERVING", "the old leader stands by")
    assert agent.orders == []
    assert sql(pair.url, "SELECT epoch FROM meta") == [(2,)]

    second.kill()
    assert pair.names() == {"broken", "iris", "newer"}, "the old leader leads again, from the store"
    await asyncio.gather(old.close(), new.close())


def test_a_restart_of_postgres_loses_nothing_and_reloads_nothing(pair, postgres):
    agent = pair.start_agent("--backend", "none").connected()
    pair.client.apply_and_wait(manifest("iris", replicas=1))
    for number in range(20):
        pair.client.apply(manifest(f"m{number}"))
    before = pair.names()

    postgres.crash()
    try:
        until(lambda: {health(each) for each in pair.schedulers} == {"NOT_SERVING"}, "both stand by")
        until(lambda: all('"problem"' in each.output for each in pair.schedulers), "both say why")
    finally:
        postgres.start()
    pair.client.apply(manifest("after"))
    assert pair.names() == before | {"after"}
    agent.connected(times=2)
    pair.client.apply_and_wait(manifest("iris", replicas=1))
    assert len(agent.events("loaded")) == 1


async def test_a_leader_whose_database_goes_silent_steps_down_and_comes_back(postgres, tmp_path):
    with Proxy(postgres.port) as proxy:
        url = postgres.new_database().replace(f"127.0.0.1:{postgres.port}", proxy.address)
        with SharingScheduler(tmp_path, url) as scheduler:
            cluster = Cluster(scheduler)
            await cluster.apply(model("before"))
            proxy.go_dark()
            assert (await refusal(cluster.apply(model("unheard"))))[0] == "UNAVAILABLE"
            await eventually(lambda: health(scheduler) == "NOT_SERVING", "it steps down")
            proxy.heal()
            await eventually(lambda: health(scheduler) == "SERVING", "it leads again")
            assert list(await cluster.models()) == ["before"]
            await cluster.close()
    assert "Traceback" not in scheduler.output


def test_state_moves_from_a_folder_to_postgres_and_back_but_not_under_a_leader(postgres, tmp_path):
    url, backup, state = postgres.new_database(), tmp_path / "backup", ("--state-dir", tmp_path / "state")

    def add_and_back_up(scheduler, name):
        with roost.Client(scheduler.address, token=scheduler.token) as client:
            client.apply(manifest(name))
            client.backup(backup)
            return {status.name for status in client.models()}

    with SchedulerProcess(tmp_path) as scheduler:
        add_and_back_up(scheduler, "first")
        token = scheduler.token
    subprocess.run([ROOST, "restore", backup, *state, "--database", url], check=True, capture_output=True)
    with SharingScheduler(tmp_path, url) as scheduler:
        assert add_and_back_up(scheduler, "second") == {"first", "second"}
        assert scheduler.token == token
        assert f"in use by the scheduler at {scheduler.address}" in complaint(
            "restore", backup, *state, "--database", url
        )
    subprocess.run([ROOST, "restore", backup, *state], check=True, capture_output=True)
    with SchedulerProcess(tmp_path) as scheduler:
        assert add_and_back_up(scheduler, "third") == {"first", "second", "third"}


def test_a_password_on_the_command_line_is_not_in_the_list_of_processes(postgres, tmp_path):
    with SharingScheduler(tmp_path, None, "--database", postgres.new_database()) as scheduler:
        assert PASSWORD not in " ".join(psutil.Process(scheduler.process.pid).cmdline())
        assert health(scheduler) == "SERVING"
    assert not (scheduler.state_dir / "store.db").exists()


@pytest.mark.parametrize("cause", ["Connection refused", "password authentication failed", "does not exist"])
def test_a_database_that_cannot_be_reached_at_the_start_is_one_line(postgres, cause):
    url = {
        "Connection refused": postgres.url().replace(str(postgres.port), str(free_port())),
        "password authentication failed": postgres.url().replace(PASSWORD, f"{PASSWORD}-either"),
        "does not exist": postgres.url("missing"),
    }[cause]
    line = complaint("scheduler", "--listen", f"127.0.0.1:{free_port()}", f"--database={url}")
    assert "cannot reach the database postgresql://127.0.0.1:" in line
    assert cause in line
    assert PASSWORD not in line
