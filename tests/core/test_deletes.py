from roost_common import limits
from roost_scheduler.core.definitions import Kind, ServerDefinition
from roost_scheduler.core.events import Condition, Delete
from roost_scheduler.core.models.objects import ModelState
from tests.core.cluster import MIB, model


def test_a_model_that_failed_to_load_is_deleted_after_its_replica_left(cluster):
    replica = cluster.connect()
    replica.broken = {"a"}
    cluster.apply(model("iris"))
    assert cluster.status("iris").state is ModelState.FAILED
    replica.disconnect()
    assert cluster.status("iris").server == ""
    cluster.delete("iris")
    assert cluster.status("iris").state is ModelState.TERMINATED


def test_a_model_that_cannot_be_scheduled_names_no_server_and_is_deleted(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris"))
    replica.disconnect()
    status = cluster.status("iris")
    assert (status.state, status.server) == (ModelState.SCHEDULE_FAILED, "")
    cluster.delete("iris")
    assert cluster.status("iris").state is ModelState.TERMINATED


def test_subscribers_see_a_loading_model_end_when_its_server_goes_during_the_delete(cluster):
    cluster.watched = {"iris"}
    cluster.apply(ServerDefinition("pool", 1))
    replica = cluster.connect()
    replica.holds = {"load", "unload"}
    cluster.apply(model("iris"))
    cluster.delete("iris")
    replica.disconnect()
    cluster.apply(ServerDefinition("pool", 0))
    states = [state for _, state in cluster.announced]
    assert states == [ModelState.PROGRESSING, ModelState.TERMINATING, ModelState.TERMINATED]


def test_a_delete_ends_within_30_seconds_and_the_unconfirmed_copy_stays_booked(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris", memory=80 * MIB))
    replica.holds = {"unload"}
    cluster.delete("iris")
    cluster.apply(model("next", memory=80 * MIB))
    cluster.wait(30)
    assert cluster.status("iris").state is ModelState.TERMINATED
    assert cluster.status("next").state is ModelState.SCHEDULE_FAILED
    assert len(replica.held) == 2, "the unload is sent again"
    replica.release()
    assert replica.names == ["next"]


def test_a_model_created_again_while_it_is_being_deleted_gets_a_higher_version(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris"))
    replica.holds = {"unload"}
    cluster.delete("iris")
    cluster.apply(model("iris"))
    replica.release()
    cluster.wait(60)
    assert list(replica.loaded) == [("iris", 2)]
    assert cluster.status("iris").state is ModelState.AVAILABLE


def test_a_late_report_does_not_revive_a_deleted_model(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris"))
    [load] = replica.orders
    cluster.delete("iris")
    replica.report(load, Condition.LOADED)
    assert cluster.status("iris").state is ModelState.TERMINATED
    assert cluster.state.fleet.replicas[replica.id].room.memory == 100 * MIB


def test_only_the_newest_tombstones_are_kept(cluster, monkeypatch):
    monkeypatch.setattr(limits, "TOMBSTONES", 3)
    cluster.apply(*(model(f"m{each}") for each in range(5)))
    cluster.send(Delete(tuple((Kind.MODEL, f"m{each}") for each in range(5))))
    assert sorted(name for _, name in cluster.store) == list(cluster.state.tombstones) == ["m2", "m3", "m4"]
