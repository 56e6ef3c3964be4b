import pytest

from roost_scheduler.core.definitions import Elastic, Kind, RestartPolicy
from roost_scheduler.core.events import Suspend, WorkerCondition
from roost_scheduler.core.jobs.objects import JobState
from roost_scheduler.core.outcome import Change, Conflict
from tests.core.cluster import LEASE, MIB, job, model


@pytest.fixture
def machine(cluster):
    return cluster.connect(cpus=4)


def test_a_suspended_job_with_a_ttl_shows_no_workers_outlives_it_and_resumes(cluster, machine):
    cluster.apply(job("train", 2, ttl_seconds=10))
    cluster.send(Suspend("train", True))
    cluster.wait(100)
    assert (cluster.job("train"), machine.running) == ((JobState.SUSPENDED, 0, ""), [])
    cluster.send(Suspend("train", False))
    machine.exit("train")
    assert cluster.job("train") == (JobState.SUCCEEDED, 0, "")
    assert not [note for note in cluster.notes if note.warning]


@pytest.mark.parametrize("restart", [False, True])
def test_a_job_that_failed_by_exit_code_and_a_finished_one_that_is_suspended_both_expire(cluster, machine, restart):
    cluster.apply(job("failed", policy=RestartPolicy.EXIT_CODE, ttl_seconds=10), job("done", ttl_seconds=10))
    machine.exit("failed", 1)
    machine.exit("done")
    cluster.send(Suspend("done", True))
    cluster.wait(5)
    if restart:
        cluster.restart()
    cluster.wait(4)
    assert (cluster.job("failed")[0], cluster.job("done")[0]) == (JobState.FAILED, JobState.SUCCEEDED)
    cluster.wait(2)
    assert (cluster.job("failed"), cluster.job("done"), machine.workers) == (None, None, {})


@pytest.mark.parametrize("ending", ["stopped", "fails", "completes"])
def test_a_job_that_scaled_out_starts_clean_when_it_runs_again(cluster, machine, ending):
    elastic = job("serve", policy=RestartPolicy.NEVER, elastic=Elastic(1, 4, 2))
    cluster.apply(elastic)
    machine.report_queue("serve", 6)
    assert len(machine.running) == 3
    if ending == "stopped":
        cluster.delete("serve", Kind.JOB)
    else:
        machine.exit("serve", code=ending == "fails")
        assert cluster.state.jobs.by_name["serve"].run.planner is None
    cluster.apply(elastic, rerun=True)
    assert (len(machine.running), cluster.state.jobs.by_name["serve"].run.planner) == (1, None)
    machine.report_queue("serve", 4)
    assert len(machine.running) == 2


def test_one_jobs_cooldown_never_delays_anothers(cluster):
    machine = cluster.connect(cpus=8)
    cluster.apply(*(job(name, elastic=Elastic(1, 4, 2)) for name in ("calm", "busy")))
    machine.report_queue("calm", 4)
    for second in range(35):
        cluster.wait(1)
        machine.report_queue("calm", 0)
        machine.report_queue("busy", 8 if second == 25 else 0)
    assert (cluster.job("calm")[1], cluster.job("busy")[1]) == (1, 4)


def test_a_gang_is_placed_whole_or_holds_nothing(cluster, machine):
    cluster.apply(job("large", 6), job("small"))
    state, active, reason = cluster.job("large")
    assert (state, active) == (JobState.PENDING, 0)
    assert reason.startswith("it can never fit on the replicas that are connected, with room for 3 of 6 workers")
    assert [start.job for start in machine.running] == ["small"]
    cluster.connect(ordinal=1, cpus=4)
    assert cluster.job("large") == (JobState.RUNNING, 6, "")


def test_an_image_must_match_an_agents_pattern(cluster):
    cluster.connect(cpus=1, images=("pytorch/*",))
    cluster.apply(job("torch", image="pytorch/pytorch:2"), job("other", image="ubuntu"))
    assert cluster.job("torch")[0] is JobState.RUNNING
    assert "lacks an --image that matches ubuntu" in cluster.job("other")[2]


def test_a_large_job_is_not_starved_by_a_stream_of_small_ones(cluster, machine):
    cluster.apply(job("small-0", 2), job("small-1", 2), job("large", 4), job("small-2", 2))
    machine.exit("small-0")
    assert cluster.job("small-2")[2] == "room is being saved up for job large, which is ahead of it"
    machine.exit("small-1")
    assert cluster.job("large")[0] is JobState.RUNNING


def test_when_one_worker_fails_all_restart_until_the_backoff_limit(cluster, machine):
    cluster.apply(job("train", 2, backoff_limit=1))
    machine.exit("train", 3, rank=1)
    assert cluster.job("train")[:2] == (JobState.RESTARTING, 0)
    cluster.wait(1)
    assert [(start.attempt, start.master) for start in machine.running] == [(2, ("host", 0)), (2, ("host", 2345))]
    machine.exit("train", 3, rank=1)
    assert cluster.job("train") == (
        JobState.FAILED,
        0,
        "worker 1 on pool/0 exited with code 3; that makes 2 failures, past the backoff limit of 1",
    )


def test_a_command_that_does_not_exist_fails_the_job_at_once(cluster, machine):
    cluster.apply(job("typo"))
    machine.exit("typo", condition=WorkerCondition.UNSTARTABLE)
    assert cluster.job("typo") == (JobState.FAILED, 0, "worker 0 could not start: no such command")


def test_the_job_succeeds_with_its_leader_and_the_others_get_time_to_finish(cluster, machine):
    cluster.apply(job("train", with_leader=True))
    machine.exit("train", rank=0)
    assert cluster.job("train")[:2] == (JobState.SUCCEEDED, 1)
    cluster.wait(31)
    assert machine.running == []


def test_a_lost_machine_is_replaced_only_after_the_lease_and_is_no_failure(cluster):
    lost, survivor = cluster.connect(ordinal=0, cpus=2), cluster.connect(ordinal=1, cpus=2)
    cluster.apply(job("train", 2, backoff_limit=0))
    survivor.exit("train", 1)  # It notices first.
    lost.holds = {"stop"}
    assert cluster.job("train")[0] is JobState.FAILED, "with every worker accounted for, that was a plain failure"

    cluster.apply(job("train", 2, backoff_limit=0), rerun=True)
    survivor.exit("train", 1)
    lost.disconnect()
    cluster.wait(LEASE / 2)
    cluster.restart()
    cluster.wait(LEASE / 2)
    assert survivor.running == []
    assert "pool/0 is out of touch" in cluster.job("train")[2]
    cluster.wait(60)
    assert len(survivor.running) == 2


def test_workers_are_left_alone_by_a_restart_of_the_scheduler(cluster, machine):
    cluster.apply(job("train", 2))
    machine.orders.clear()
    cluster.restart()
    cluster.wait(2 * LEASE)
    assert (cluster.job("train"), machine.orders) == ((JobState.RUNNING, 2, ""), [])


def test_a_deadline_fires_with_no_other_event_and_across_a_restart(cluster, machine):
    cluster.apply(job("train", deadline_seconds=100))
    cluster.wait(50)
    cluster.restart()
    cluster.wait(50)
    assert (cluster.job("train")[0], machine.running) == (JobState.FAILED, [])


def test_priority_holds_between_jobs_and_models(cluster, machine):
    cluster.apply(model("iris", memory=60 * MIB))
    cluster.apply(job("train", 2, memory=30 * MIB, priority=1, backoff_limit=0))
    assert (machine.names, len(machine.running)) == ([], 2)
    assert "by job train (priority 1)" in cluster.status("iris").reason
    cluster.apply(model("iris", memory=60 * MIB, priority=2))
    assert (machine.names, machine.running) == (["iris"], [])
    assert cluster.job("train")[2].startswith("preempted on pool/0 by model iris")
    cluster.delete("iris")
    assert cluster.job("train")[0] is JobState.RUNNING


def test_a_finished_job_applied_again_is_unchanged_and_a_running_one_is_not_replaced_by_accident(cluster, machine):
    cluster.apply(job("train"))
    with pytest.raises(Conflict, match="--rerun"):
        cluster.apply(job("train", 2))
    machine.exit("train")
    assert cluster.apply(job("train"))[0].change is Change.UNCHANGED
    assert machine.running == []
