from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.events import Admit, Condition
from roost_scheduler.core.models.objects import ModelState
from tests.core.cluster import MIB, model


def test_a_failed_load_tries_the_other_replicas_and_then_backs_off_up_to_a_cap(cluster):
    replicas = [cluster.connect(ordinal=each) for each in range(2)]
    for replica in replicas:
        replica.broken = {"a"}
    cluster.apply(model("iris"))
    assert [replica.loads() for replica in replicas] == [1, 1]
    assert "the artifact is corrupt" in cluster.status("iris").reason
    cluster.wait(0.5)
    assert sum(replica.loads() for replica in replicas) == 3
    cluster.wait(600)
    before = sum(replica.loads() for replica in replicas)
    cluster.wait(300)
    assert sum(replica.loads() for replica in replicas) - before == 10, "one try every 30 s"
    assert len(cluster.noted("LoadFailed")) == 2, "the same error again is no news"
    replicas[1].broken = set()
    cluster.wait(60)
    assert cluster.status("iris").state is ModelState.AVAILABLE


def test_a_model_stays_failed_while_a_retry_is_under_way(cluster):
    replica = cluster.connect()
    replica.broken = {"a"}
    cluster.apply(model("iris"))
    replica.holds = {"load"}
    cluster.wait(1)
    assert replica.held
    assert cluster.status("iris").state is ModelState.FAILED


def test_a_load_with_no_progress_for_ten_minutes_fails_and_keeps_its_memory_until_it_is_unloaded(cluster):
    replica = cluster.connect()
    replica.holds = {"load", "unload"}
    cluster.apply(model("iris", memory=80 * MIB))
    cluster.wait(500)
    replica.report(replica.held[0], Condition.LOADING)
    cluster.wait(599)
    assert cluster.status("iris").state is ModelState.PROGRESSING
    cluster.wait(2)
    assert cluster.status("iris").state is ModelState.FAILED
    assert "no progress for 10 minutes" in cluster.status("iris").reason
    assert cluster.state.fleet.replicas[replica.id].room.memory == 20 * MIB
    replica.release()
    cluster.wait(1)
    assert cluster.status("iris").state is ModelState.AVAILABLE


def test_a_model_that_keeps_crashing_its_server_is_tried_ever_more_rarely(cluster):
    replicas = [cluster.connect(ordinal=each) for each in range(2)]
    cluster.apply(model("iris"))
    for _ in range(1000):
        for replica in replicas:
            if order := replica.loaded.pop(("iris", 1), None):
                replica.report(order, Condition.FAILED, "it crashed")
        cluster.wait(1)
    assert 5 < sum(replica.loads() for replica in replicas) < 15


def test_after_a_restart_copies_are_replaced_only_once_their_replica_has_had_ten_seconds(cluster):
    gone, back = cluster.connect(ordinal=0), cluster.connect(ordinal=1)
    cluster.apply(model("iris"))
    assert gone.names == ["iris"]
    cluster.restart(reconnect=False)
    back.connect()
    cluster.apply(model("new"))
    cluster.wait(9)
    assert back.names == ["new"]
    assert cluster.status("iris").reason == "waiting for 1 replica to reconnect to the scheduler"
    cluster.wait(2)
    assert back.names == ["iris", "new"]


def test_a_replica_that_is_cut_off_keeps_its_traffic_for_a_minute_where_there_is_no_other_copy(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris"))
    replica.disconnect()
    cluster.wait(59)
    assert cluster.split("iris") == {("iris", 1): 100}
    assert cluster.status("iris").available == 0
    cluster.wait(2)
    assert cluster.split("iris") == {}


def test_the_old_version_fails_over_while_the_new_one_is_broken(cluster):
    first, second = cluster.connect(ordinal=0), cluster.connect(ordinal=1)
    first.broken = second.broken = {"bad"}
    cluster.apply(model("iris"))
    cluster.apply(model("iris", "bad"))
    first.disconnect()
    assert list(second.loaded) == [("iris", 1)]
    assert cluster.status("iris").reason.endswith("version 1 keeps serving")


def test_a_model_whose_load_once_failed_still_gets_its_room_by_priority_and_says_what_it_lacks(cluster):
    replica = cluster.connect()
    replica.broken = {"vip"}
    cluster.apply(model("vip", "vip", memory=60 * MIB, priority=9))
    cluster.apply(model("low", memory=60 * MIB))
    replica.broken = set()
    cluster.wait(10)
    assert "the artifact is corrupt; pool: 1 of 1 replica lacks memory" in cluster.status("vip").reason
    cluster.wait(60)
    assert replica.names == ["vip"]


def test_a_server_can_be_cordoned_before_its_agents_are_back_from_a_restart(cluster):
    agent = cluster.connect()
    cluster.restart(reconnect=False)
    cluster.send(Admit("pool", None, Admission.CORDONED))
    agent.connect()
    cluster.apply(model("iris"))
    assert "cordoned" in cluster.status("iris").reason
