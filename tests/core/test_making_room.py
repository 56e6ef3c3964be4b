import pytest

from roost_scheduler.core.definitions import Autoscaling, Elastic, RestartPolicy
from roost_scheduler.core.events import Apply, Scale, Suspend, WorkerCondition
from roost_scheduler.core.jobs.objects import JobState
from roost_scheduler.core.rehearsal import position_of, rehearse
from tests.core.cluster import MIB, job, model


def test_a_recreated_version_holds_the_old_ones_room_until_it_is_known_to_work(cluster):
    replica = cluster.connect()
    replica.broken = {"bad"}
    cluster.apply(model("iris", memory=80 * MIB), model("waiter", memory=30 * MIB))
    cluster.apply(model("iris", "bad", memory=60 * MIB, recreate=True))
    assert list(replica.loaded) == [("iris", 1)]
    cluster.restart()
    cluster.wait(7200)
    assert replica.loads("iris") == 3, "the broken version does not take it down again"
    cluster.apply(model("iris", "good", memory=60 * MIB, recreate=True))
    assert replica.names == ["iris", "waiter"]


def test_an_update_with_room_for_one_more_copy_replaces_them_one_at_a_time(cluster):
    replicas = [cluster.connect(ordinal=each) for each in range(5)]
    cluster.apply(model("iris", memory=60 * MIB, replicas=4, min_replicas=1))
    for replica in replicas:
        replica.holds = {"load"}
    cluster.apply(model("iris", "b", memory=60 * MIB, replicas=4, min_replicas=1))
    shares = []
    while loading := next((replica for replica in replicas if replica.held), None):
        loading.release()
        assert sum(len(replica.loaded) for replica in replicas) == 4
        shares.append(cluster.split("iris")["iris", 2])
    assert shares == [25, 50, 75, 100]


def test_a_busy_model_scales_out_past_sleepers_that_nobody_uses(cluster):
    cluster.attach_gateway()
    for ordinal in range(2):
        cluster.connect(ordinal=ordinal)
    cluster.apply(*(model(name, memory=60 * MIB, autoscaling=Autoscaling()) for name in ("hot", "cold")))
    cluster.traffic(20, hot=8)
    assert cluster.status("hot").available == 1
    cluster.traffic(15, hot=8)
    assert (cluster.status("hot").available, cluster.status("cold").available) == (2, 0)


def test_the_manifest_does_not_undo_a_scale_of_an_autoscaled_model(cluster):
    for ordinal in range(2):
        cluster.connect(ordinal=ordinal)
    cluster.apply(iris := model("iris", min_replicas=1, autoscaling=Autoscaling()))
    cluster.send(Scale("iris", 2))
    cluster.apply(iris)
    assert cluster.status("iris").available == 2


def test_eviction_keeps_to_the_spread(cluster):
    replicas = [cluster.connect(ordinal=each, labels={"zone": zone}) for each, zone in enumerate("aab")]
    cluster.apply(*(model(f"low-{each}", memory=80 * MIB) for each in range(3)))
    cluster.apply(model("iris", memory=80 * MIB, replicas=2, priority=1, spread_by="zone"))
    assert [each.profile.labels["zone"] for each in replicas if each.names == ["iris"]] == ["a", "b"]


def test_a_copy_beyond_a_minimum_is_evicted_before_a_models_last(cluster):
    for ordinal in range(3):
        cluster.connect(ordinal=ordinal)
    cluster.apply(model("only", memory=80 * MIB), model("twice", memory=80 * MIB, replicas=2, min_replicas=1))
    cluster.apply(model("iris", memory=80 * MIB, priority=1))
    assert [cluster.status(name).available for name in ("only", "twice", "iris")] == [1, 1, 1]


def test_a_gang_is_priced_whole(cluster):
    machine = cluster.connect(cpus=8)
    cluster.apply(job("gang", 8, memory=10 * MIB), model("small", memory=20 * MIB))
    cluster.apply(model("first", memory=20 * MIB, priority=1))
    assert (machine.names, len(machine.running)) == (["first"], 8)


def test_nothing_else_is_evicted_where_a_gangs_other_workers_free_enough(cluster):
    machines = [cluster.connect(ordinal=each, cpus=2) for each in range(2)]
    cluster.apply(job("gang", 2, memory=60 * MIB, priority=-1), model("bystander", memory=40 * MIB, replicas=2))
    cluster.apply(job("vip", 2, memory=60 * MIB, priority=1))
    assert [(each.names, [start.job for start in each.running]) for each in machines] == [(["bystander"], ["vip"])] * 2


def test_an_elastic_job_gives_up_only_the_spare_workers_that_are_needed(cluster):
    machine = cluster.connect(cpus=8)
    cluster.apply(job("serve", elastic=Elastic(1, 8, 1)))
    machine.report_queue("serve", 8)
    before = machine.running
    cluster.apply(job("vip", priority=1))
    assert machine.running[:7] == before[:7]
    assert cluster.job("vip")[0] is JobState.RUNNING


def test_room_is_saved_for_a_large_job_while_another_waits_elsewhere(cluster):
    cluster.connect("gpu", cpus=1, gpus=(MIB,))
    machine = cluster.connect("cpu", cpus=4)
    cluster.apply(job("on-gpu", gpus=1), job("waits-for-gpu", gpus=1), job("small-0", 2), job("small-1", 2))
    cluster.apply(job("large", 4), job("small-2", 2))
    machine.exit("small-0")
    machine.exit("small-1")
    assert cluster.job("large")[0] is JobState.RUNNING


def test_no_room_is_saved_behind_a_job_that_never_ends(cluster):
    cluster.connect(cpus=8)
    cluster.apply(job("service", policy=RestartPolicy.ALWAYS), job("large", 8), job("small"))
    assert cluster.job("small")[0] is JobState.RUNNING


def test_a_gang_keeps_its_turn_while_it_restarts(cluster):
    machine = cluster.connect(cpus=2)
    cluster.apply(job("oldest", 2), job("younger"))
    machine.exit("oldest", 137, rank=0)
    cluster.wait(1)
    assert [start.job for start in machine.running] == ["oldest", "oldest"]


def test_a_job_leaves_a_replica_that_keeps_losing_it(cluster):
    bad, good = cluster.connect(ordinal=0, cpus=8), cluster.connect(ordinal=1, cpus=1)
    cluster.apply(job("train"))
    bad.exit("train", condition=WorkerCondition.LOST)
    cluster.wait(1)
    assert len(good.running) == 1


def test_suspending_does_not_undo_a_failure(cluster):
    machine = cluster.connect(cpus=2)
    cluster.apply(job("once", 2, policy=RestartPolicy.NEVER))
    machine.holds = {"stop"}
    machine.exit("once", 1, rank=0)
    cluster.send(Suspend("once", True))
    machine.release()
    assert cluster.job("once")[0] is JobState.FAILED


def test_a_new_run_shows_nothing_of_the_last(cluster):
    machine = cluster.connect(cpus=1)
    cluster.apply(job("train"))
    machine.exit("train")
    cluster.apply(job("train", cpus=50))
    assert (cluster.state.jobs.by_name["train"].latest_workers, machine.workers) == ([], {})


@pytest.mark.parametrize("priority", [0, 1])
def test_a_dry_run_gives_no_room_to_a_model_that_keeps_failing(cluster, priority):
    cluster.connect().broken = {"bad"}
    cluster.apply(model("broken", "bad", memory=60 * MIB, priority=priority))
    [forecast] = rehearse(position_of(cluster.state), Apply((model("iris", memory=60 * MIB),))).forecasts
    assert forecast.replicas == ["pool/0"]
