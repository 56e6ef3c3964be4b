import pytest

from roost_scheduler.core.definitions import Autoscaling
from roost_scheduler.core.events import Wake
from roost_scheduler.core.models.objects import ModelState
from roost_scheduler.core.models.status import status_of
from tests.core.cluster import MIB, model

SCALING = Autoscaling(target_queue=2, idle_seconds=100)


@pytest.fixture
def cluster(cluster):
    cluster.attach_gateway()
    return cluster


@pytest.fixture
def iris(cluster):
    for ordinal in range(5):
        cluster.connect(ordinal=ordinal)
    definition = model("iris", min_replicas=1, max_replicas=4, autoscaling=SCALING)
    cluster.apply(definition)
    return definition


def test_it_scales_out_on_the_first_report_and_in_only_after_a_calm_spell(cluster, iris):
    cluster.traffic(1, iris=20)
    assert cluster.status("iris").available == 4
    assert cluster.noted("ScaledOut")[0].message == "1 -> 4: the queue is 20.0, against 2 for each"
    cluster.traffic(28, iris=1)
    assert cluster.status("iris").available == 4
    cluster.traffic(10, iris=1)
    assert cluster.status("iris").available == 1


def test_a_load_that_wavers_around_the_target_does_not_flap(cluster, iris):
    for _ in range(200):
        cluster.traffic(1, iris=4.3)
        cluster.traffic(2, iris=3.5)
    assert (len(cluster.noted("ScaledOut")), len(cluster.noted("ScaledIn"))) == (1, 0)


def test_a_load_whose_queue_vanishes_with_one_more_copy_is_left_that_copy_for_ever_longer(cluster, iris):
    for _ in range(3600):
        cluster.traffic(1, iris=4 if cluster.status("iris").available == 1 else 1)
    assert len(cluster.noted("ScaledIn")) <= 4


def test_missing_reports_never_scale_a_model_in(cluster, iris):
    cluster.traffic(1, iris=20)
    cluster.wait(3600)
    cluster.traffic(20)
    assert cluster.status("iris").available == 4
    cluster.traffic(20)
    assert cluster.status("iris").available == 1


def test_the_count_outlasts_the_same_manifest_an_update_and_a_restart(cluster, iris):
    cluster.traffic(1, iris=6)
    cluster.apply(iris)
    cluster.restart()
    cluster.apply(model("iris", "b", min_replicas=1, max_replicas=4, autoscaling=SCALING))
    assert cluster.status("iris").available == 3


def test_a_model_deleted_during_a_cooldown_and_created_again_starts_clean(cluster, iris):
    cluster.traffic(1, iris=20)
    cluster.traffic(40, iris=1)
    cluster.traffic(1, iris=20)
    learned = cluster.state.models["iris"].planner
    assert learned.peaks
    assert learned.caution > 1

    cluster.delete("iris")
    cluster.apply(iris)
    fresh = cluster.state.models["iris"].planner
    assert (list(fresh.peaks), fresh.caution, fresh.scaled_in) == ([], 1, False)
    assert cluster.status("iris").available == 1
    cluster.traffic(1, iris=6)
    cluster.traffic(40, iris=1)
    assert cluster.status("iris").available == 1, "it scales in after the usual calm, not the last life's longer one"


def test_an_idle_model_sleeps_and_any_number_of_requests_wake_it_once_where_it_is_cached(cluster):
    home, other = cluster.connect(ordinal=0), cluster.connect(ordinal=1)
    cluster.apply(model("iris", autoscaling=SCALING))
    cluster.traffic(102)
    assert cluster.status("iris").state is ModelState.SCALED_DOWN
    assert cluster.state.routing.table["iris"].asleep
    assert home.orders[-1].cache
    cluster.apply(model("filler", memory=10 * MIB))
    for _ in range(5):
        cluster.send(Wake("iris"))
    assert (home.loads("iris"), other.loads("iris")) == (2, 0)


def test_a_model_that_loads_for_longer_than_it_may_idle_still_wakes(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris", autoscaling=SCALING))
    cluster.traffic(102)
    replica.holds = {"load"}
    cluster.send(Wake("iris"))
    cluster.traffic(250)
    replica.release()
    cluster.traffic(98)
    assert (cluster.status("iris").state, replica.loads("iris")) == (ModelState.AVAILABLE, 2)
    cluster.traffic(4)
    assert cluster.status("iris").state is ModelState.SCALED_DOWN


def test_the_least_recently_used_sleeper_makes_room_and_no_other_model_does(cluster):
    replica = cluster.connect()
    cluster.apply(model("fixed", memory=40 * MIB))
    cluster.apply(*(model(name, memory=30 * MIB, autoscaling=SCALING) for name in ("used", "unused")))
    cluster.wait(1)
    cluster.traffic(1, used=1)
    cluster.apply(model("third", memory=30 * MIB, autoscaling=SCALING))
    assert replica.names == ["fixed", "third", "used"]
    cluster.wait(1)
    cluster.send(Wake("unused"))
    assert replica.names == ["fixed", "third", "unused"]


def test_a_model_that_a_request_waits_for_gets_room_before_those_that_were_only_applied(cluster):
    replica = cluster.connect()
    replica.holds = {"load"}
    cluster.apply(*(model(name, memory=60 * MIB, autoscaling=SCALING) for name in "abcde"))
    cluster.send(Wake("e"))
    replica.release()
    cluster.wait(5)
    assert [order.definition.name for order in replica.orders if order.load][:2] == ["a", "e"]


def test_a_broken_update_of_a_sleeping_model_fails_and_the_old_version_still_wakes(cluster):
    replica = cluster.connect()
    replica.broken = {"bad"}
    cluster.apply(model("iris", autoscaling=SCALING))
    cluster.traffic(102)
    cluster.apply(model("iris", "bad", autoscaling=SCALING))
    cluster.traffic(200)
    assert cluster.status("iris").state is ModelState.FAILED
    cluster.send(Wake("iris"))
    assert cluster.split("iris") == {("iris", 1): 100}


def test_a_request_does_not_wake_the_old_version_of_a_model_that_an_update_switched_off(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris", autoscaling=SCALING))
    cluster.apply(model("iris", "b", replicas=0))
    cluster.send(Wake("iris"))
    assert replica.loaded == {}
    assert not cluster.state.routing.table["iris"].asleep
    iris = cluster.state.models["iris"]
    assert status_of(cluster.state, iris, iris.live).reason == "replicas is 0"
    cluster.apply(model("iris", "b"))
    assert cluster.split("iris") == {("iris", 2): 100}


def test_waking_the_old_version_leaves_an_update_its_own_minimum(cluster):
    cluster.connect()
    cluster.apply(model("iris", autoscaling=SCALING))
    cluster.traffic(102)
    cluster.apply(model("iris", "b", replicas=2, min_replicas=2, autoscaling=SCALING))
    cluster.send(Wake("iris"))
    cluster.connect(ordinal=1)
    assert cluster.split("iris") == {("iris", 2): 100}
    assert cluster.status("iris").available == 2
