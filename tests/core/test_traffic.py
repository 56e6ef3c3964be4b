import pytest

from roost_scheduler.core.definitions import Canary, ExperimentDefinition, Share
from roost_scheduler.core.events import Rollback
from roost_scheduler.core.models.objects import ModelState
from roost_scheduler.core.routes import Endpoint, GatewayAcked, RequestsEnded, Traffic
from tests.core.cluster import model

CANARY = Canary(steps=(10, 50), step_seconds=5, min_requests=20)


@pytest.fixture
def replica(cluster):
    return cluster.connect()


def acknowledge(cluster):
    cluster.send(GatewayAcked("gateway", cluster.state.routing.revision))


def test_a_model_is_available_only_once_the_gateway_can_route_to_it(cluster, replica):
    cluster.attach_gateway(keeps_up=False)
    cluster.apply(model("iris"))
    assert cluster.status("iris")[:2] == (ModelState.PROGRESSING, "waiting for the gateways to take up its route")
    acknowledge(cluster)
    assert cluster.status("iris").state is ModelState.AVAILABLE


def test_a_stuck_gateway_delays_one_change_by_ten_seconds_and_no_later_one(cluster, replica):
    cluster.attach_gateway(keeps_up=False)
    cluster.apply(model("iris"))
    cluster.wait(10)
    cluster.apply(model("next"))
    assert cluster.status("iris").state is cluster.status("next").state is ModelState.AVAILABLE


def test_a_copy_goes_only_after_its_route_and_its_last_requests(cluster, replica):
    cluster.attach_gateway(keeps_up=False)
    cluster.apply(model("iris"))
    cluster.apply(model("iris", "b"))
    assert cluster.split("iris") == {("iris", 2): 100}
    acknowledge(cluster)
    assert ("iris", 1) in replica.loaded
    cluster.send(RequestsEnded((Endpoint("iris", 1, replica.profile.address),)))
    assert list(replica.loaded) == [("iris", 2)]


def test_the_routes_are_whole_after_a_restart_before_any_agent_is_back(cluster, replica):
    cluster.apply(model("iris"), model("other"))
    before = dict(cluster.state.routing.table)
    cluster.restart(reconnect=False)
    assert cluster.state.routing.table == before


@pytest.fixture
def canary(cluster, replica):
    cluster.attach_gateway()
    cluster.apply(model("iris", canary=CANARY))
    cluster.apply(model("iris", "b", canary=CANARY))


def answers(old_failed, new_failed):
    return Traffic("iris", 1, 90, old_failed, 0.1), Traffic("iris", 2, 10, new_failed, 0.1)


@pytest.mark.usefixtures("canary")
def test_a_canary_no_worse_than_the_old_version_takes_over_in_steps_and_across_a_restart(cluster, replica):
    assert cluster.split("iris") == {("iris", 1): 90, ("iris", 2): 10}
    cluster.traffic(6, *answers(9, 1))
    cluster.restart()
    cluster.attach_gateway()
    assert cluster.split("iris") == {("iris", 1): 50, ("iris", 2): 50}
    cluster.traffic(6, *answers(9, 1))
    assert list(replica.loaded) == [("iris", 2)]


@pytest.mark.usefixtures("canary")
def test_a_canary_that_fails_more_often_is_rolled_back_with_its_numbers(cluster, replica):
    cluster.traffic(1, *answers(1, 6))
    cluster.restart()
    assert list(replica.loaded) == [("iris", 1)]
    assert cluster.status("iris").state is ModelState.FAILED
    assert "6 of 10 requests failed, against 1 of 90 requests of version 1" in cluster.status("iris").reason


@pytest.mark.usefixtures("canary")
def test_a_canary_with_no_traffic_waits_and_says_so(cluster):
    cluster.traffic(60)
    assert "answered 0 of the 20 requests" in cluster.status("iris").reason


@pytest.mark.usefixtures("canary")
def test_a_rollback_skips_the_canary(cluster, replica):
    cluster.send(Rollback("iris"))
    assert [(key, order.definition.spec.content) for key, order in replica.loaded.items()] == [(("iris", 3), b"a")]


def test_an_experiment_follows_its_models_through_updates_and_deletes(cluster, replica):
    cluster.apply(ExperimentDefinition("ab", (Share("a", 7), Share("b", 3)), default="a"), model("a"))
    assert cluster.split("a") == cluster.split("ab.experiment") == {("a", 1): 100}
    cluster.apply(model("b"))
    cluster.apply(model("b", "retrained"))
    assert cluster.split("a") == {("a", 1): 700, ("b", 2): 300}
    cluster.delete("b")
    assert cluster.split("a") == {("a", 1): 100}


def test_an_experiment_sends_nothing_to_a_candidate_that_is_out_of_touch(cluster, replica):
    other = cluster.connect("other")
    cluster.apply(model("a", server="pool"), model("b", server="other"))
    cluster.apply(ExperimentDefinition("ab", (Share("a", 7), Share("b", 3))))
    other.disconnect()
    assert cluster.split("ab.experiment") == {("a", 1): 700}
