import pytest

from roost_scheduler.core.definitions import Canary, Content
from roost_scheduler.core.events import Apply, Condition, Finding, Refresh, Rollback, Scale
from roost_scheduler.core.models.objects import ModelState
from roost_scheduler.core.models.status import is_rolled_out
from tests.core.cluster import MIB, model


@pytest.mark.parametrize("undo", [Rollback("iris"), Apply((model("iris", memory=60 * MIB),))])
def test_an_update_that_does_not_fit_can_be_undone(cluster, undo):
    replica = cluster.connect()
    cluster.apply(model("iris", memory=60 * MIB))
    cluster.apply(model("iris", "b", memory=60 * MIB))
    assert cluster.send(undo)[0].version == 3
    cluster.restart()
    assert is_rolled_out(cluster.state, cluster.state.models["iris"])
    assert replica.loads() == 1
    assert cluster.apply(model("iris", "c"))[0].version == 4


def test_the_old_copies_stay_until_as_many_new_ones_serve_or_no_more_are_coming(cluster):
    first, second = cluster.connect(ordinal=0), cluster.connect(ordinal=1)
    cluster.apply(model("iris", replicas=2, min_replicas=1))
    second.holds = {"load"}
    cluster.apply(model("iris", "b", replicas=2, min_replicas=1))
    assert cluster.split("iris") == {("iris", 1): 100}
    second.release()
    assert list(first.loaded) == list(second.loaded) == [("iris", 2)]


def test_a_rollback_just_after_a_restart_does_not_promote_the_canary(cluster):
    old, new = cluster.connect(ordinal=0), cluster.connect(ordinal=1)
    cluster.apply(model("iris", memory=60 * MIB, canary=Canary()))
    cluster.apply(model("iris", "b", memory=60 * MIB, canary=Canary()))
    cluster.restart(reconnect=False)
    new.holds = {"load"}
    new.connect()
    cluster.send(Rollback("iris"))
    old.connect()
    assert cluster.split("iris") == {("iris", 1): 100}


def test_scaling_to_zero_and_back_during_a_failed_update_brings_the_good_version_back(cluster):
    replica = cluster.connect()
    replica.broken = {"bad"}
    cluster.apply(model("iris"))
    cluster.apply(model("iris", "bad"))
    cluster.send(Scale("iris", 0))
    assert replica.loaded == {}
    cluster.send(Scale("iris", 1))
    assert list(replica.loaded) == [("iris", 1)]


def test_a_version_that_never_loaded_is_no_rollback_target(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris", "good"))
    cluster.apply(model("iris", "untried", replicas=0))
    cluster.apply(model("iris", "newest", replicas=0))
    assert is_rolled_out(cluster.state, cluster.state.models["iris"])
    cluster.send(Scale("iris", 1))
    assert replica.loads() == 2, "only the newest is loaded"
    cluster.send(Rollback("iris"))
    assert [order.definition.spec.content for order in replica.loaded.values()] == [b"good"]


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_store_lost_during_a_stuck_update_keeps_the_old_version_serving(cluster, newest_first):
    replicas = [cluster.connect(ordinal=each) for each in range(2)]
    cluster.apply(model("iris", memory=60 * MIB, replicas=2))
    replicas += [cluster.connect(ordinal=each) for each in range(2, 4)]
    replicas[3].broken = {"b"}
    cluster.apply(model("iris", "b", memory=60 * MIB, replicas=2))
    cluster.store.clear()
    cluster.restart(reconnect=False)
    for replica in reversed(replicas) if newest_first else replicas:
        replica.connect()
    assert cluster.split("iris") == {("iris", 1): 100}
    assert [replica.names for replica in replicas[:2]] == [["iris"], ["iris"]]


def test_a_model_that_a_restarted_agent_is_loading_again_is_adopted(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris"))
    cluster.store.clear()
    cluster.restart(reconnect=False)
    replica.connect(Condition.LOADING)
    replica.report(replica.loaded["iris", 1], Condition.LOADED)
    assert cluster.status("iris").state is ModelState.AVAILABLE


def test_a_rollback_whose_content_is_gone_fails_and_does_not_load_what_it_fled(cluster):
    replica = cluster.connect()
    replica.holds = {"load"}
    cluster.apply(model("iris"))
    replica.report(replica.held.pop(), Condition.LOADED, content=Content("good"))
    cluster.send(Refresh((Finding("iris", 1, Content("bad")),)))
    replica.report(replica.held.pop(), Condition.LOADED, content=Content("bad"))
    cluster.send(Rollback("iris"))
    replica.report(replica.held.pop(), Condition.CONTENT_GONE, "no agent has this version's content")
    assert (cluster.state.models["iris"].number, cluster.status("iris").state) == (3, ModelState.FAILED)
