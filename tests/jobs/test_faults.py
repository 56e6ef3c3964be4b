"""Jobs while schedulers, agents and machines fail. Each test ends by proving that no job ever ran twice at once."""

import signal

import pytest

import roost
from tests.faults.proxy import Proxy
from tests.support.agents import gone
from tests.support.waiting import PATIENCE, until

SHORT_LEASE = ("--worker-lease", 3)


@pytest.mark.slow
def test_workers_survive_a_killed_scheduler_and_a_killed_agent_with_their_exit_codes_and_logs(own_cluster):
    cluster, lasting, failing = own_cluster, own_cluster.troupe(), own_cluster.troupe()
    (agent,) = cluster.add_agents(1)
    cluster.client.apply(lasting.job(workers=2), failing.job(restartPolicy="Never"))
    workers = lasting.running(2)
    failing.running(1)

    cluster.restart_scheduler()
    agent.connected(times=2)
    cluster.reaches(lasting.name, "Running", active=2, reason="")

    agent.kill()
    cluster.says(lasting.name, "out of touch")
    failing.fail()
    until(lambda: not failing.alive(), "one worker ends with no agent to see it")
    agent.start()
    assert cluster.reaches(failing.name, "Failed").workers[0].exit_code == 3
    assert cluster.output(failing.name) == {0: ["attempt 1 started", "done"]}

    assert lasting.alive() == workers
    lasting.succeed()
    cluster.reaches(lasting.name, "Succeeded", attempt=1, failures=0)
    cluster.clear()


@pytest.mark.slow
def test_an_agent_that_is_told_to_stop_hands_its_job_over_at_once(own_cluster):
    cluster, troupe = own_cluster, own_cluster.troupe()
    (first,) = cluster.add_agents(1)
    cluster.client.apply(troupe.job(restartPolicy="Never", backoffLimit=0))
    troupe.running(1)
    cluster.add_agents(1)

    first.process.terminate()
    assert first.process.wait(PATIENCE) == 0
    troupe.running(1, starts=2)
    assert cluster.reaches(troupe.name, "Running", failures=0).workers[0].replica == "pool/1"


@pytest.mark.slow
def test_a_machine_that_restarts_reports_its_workers_gone_and_costs_the_job_no_failure(own_cluster):
    cluster, troupe = own_cluster, own_cluster.troupe()
    agent, _ = cluster.add_agents(2)
    cluster.client.apply(troupe.job(workers=2, restartPolicy="Never", backoffLimit=0))
    (worker,) = set(troupe.running(2)) & set(agent.children())

    guard, keeper = worker.parents()[:2]
    agent.kill()
    keeper.kill()
    guard.kill()
    until(lambda: gone(worker), "the worker goes with all that guarded it")
    agent.start()
    troupe.running(2, starts=4)
    cluster.reaches(troupe.name, "Running", attempt=2, failures=0)


@pytest.mark.slow
def test_a_dead_a_frozen_and_a_cut_off_agents_workers_stop_by_their_lease_and_only_then_are_replaced(own_cluster):
    cluster = own_cluster
    proxy = cluster.enter_context(Proxy(cluster.scheduler.port))
    dead, frozen = cluster.add_agents(2, *SHORT_LEASE)
    (cut_off,) = cluster.add_agents(1, *SHORT_LEASE, "--scheduler", proxy.address)
    troupes = [cluster.troupe() for _ in range(3)]
    for troupe in troupes:
        whole_machine = {"resources": {"requests": {"cpu": 2}}}
        cluster.client.apply(troupe.pytorch_job(roles={"Master": 1}, grace=0, container=whole_machine, backoffLimit=0))
    workers = [troupe.running(1)[0] for troupe in troupes]
    cluster.add_agents(1, "--cpus", 6)

    dead.kill()
    frozen.process.send_signal(signal.SIGSTOP)
    proxy.go_dark()
    until(lambda: all(map(gone, workers)), "their leases lapse")
    for troupe in troupes:
        troupe.running(1, starts=2, patience=2 * PATIENCE)
        assert cluster.reaches(troupe.name, "Running", attempt=2, failures=0).workers[0].replica == "pool/3"

    dead.start()
    frozen.process.send_signal(signal.SIGCONT)
    proxy.heal()
    for agent, times in ((dead, 1), (frozen, 2), (cut_off, 2)):
        agent.connected(times)
    for troupe in troupes:
        troupe.succeed()
        cluster.reaches(troupe.name, "Succeeded", attempt=2, failures=0)
    cluster.clear()


@pytest.mark.slow
def test_a_job_deleted_while_its_agent_is_dead_goes_at_once_and_its_namesake_waits_for_its_worker(own_cluster):
    cluster, troupe = own_cluster, own_cluster.troupe()
    (agent,) = cluster.add_agents(1)
    cluster.client.apply(troupe.job())
    (worker,) = troupe.running(1)
    cluster.add_agents(1)

    agent.kill()
    cluster.client.delete("job", troupe.name)
    cluster.client.wait_deleted("job", troupe.name, timeout=PATIENCE)
    cluster.client.apply(troupe.job())
    assert cluster.says(troupe.name, "out of touch").state == "Pending"
    agent.start()
    assert troupe.running(1, starts=2) != [worker]
    cluster.clear()


@pytest.mark.slow
def test_a_worker_that_the_store_does_not_know_is_stopped(own_cluster):
    cluster, troupe = own_cluster, own_cluster.troupe()
    cluster.add_agents(1)
    cluster.client.apply(troupe.job())
    troupe.running(1)

    cluster.scheduler.kill()
    for file in cluster.scheduler.state_dir.glob("store.db*"):
        file.unlink()
    cluster.scheduler.start()
    until(lambda: not troupe.alive() and not cluster.worker_folders(), "the worker and its folder have gone")


@pytest.mark.slow
def test_a_drain_waits_for_a_worker_and_leaves_it_alone(cluster):
    troupe = cluster.troupe()
    cluster.client.apply(troupe.job())
    workers = troupe.running(1)
    with pytest.raises(roost.TimedOut, match=troupe.name):
        cluster.client.drain("pool", timeout=1)
    assert troupe.alive() == workers
    troupe.succeed()
    cluster.client.drain("pool", timeout=PATIENCE)
    cluster.client.uncordon("pool")
