import math
from collections import Counter
from random import Random

import pytest

from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.events import Admit, Apply
from roost_scheduler.core.models.objects import ModelState
from roost_scheduler.core.rehearsal import position_of, rehearse
from tests.core.cluster import GIB, MIB, model


@pytest.mark.parametrize("seed", range(3))
def test_models_of_mixed_sizes_fit_in_five_percent_more_than_the_least_possible(cluster, seed):
    random = Random(seed)
    sizes = [int(GIB * math.exp(random.uniform(math.log(1 / 1000), math.log(1 / 4)))) for _ in range(2000)]
    for ordinal in range(int(1.05 * sum(sizes) / GIB)):
        cluster.connect(ordinal=ordinal, memory=GIB)
    for each, size in enumerate(sizes):
        cluster.apply(model(f"m{each}", memory=size))
    assert sum(len(agent.loaded) for agent in cluster.agents) == 2000


def test_copies_are_spread_by_zone_and_stay_so_when_scaled_down(cluster):
    agents = [cluster.connect(ordinal=each, labels={"zone": zone}) for each, zone in enumerate("aaaabbc")]

    def zones():
        return Counter(agent.profile.labels["zone"] for agent in agents if agent.loaded)

    cluster.apply(model("iris", replicas=5, spread_by="zone"))
    assert zones() == {"a": 2, "b": 2, "c": 1}
    cluster.apply(model("iris", replicas=3, spread_by="zone"))
    assert zones() == {"a": 1, "b": 1, "c": 1}


def test_gpus_are_booked_device_by_device(cluster):
    replica = cluster.connect(gpus=(16 * GIB, 16 * GIB))
    cluster.apply(model("half", gpu_memory=8 * GIB), model("quarter", gpu_memory=4 * GIB), model("whole", gpus=1))
    assert {name: order.gpus for (name, _), order in replica.loaded.items()} == {
        "half": (0,),
        "quarter": (0,),
        "whole": (1,),
    }
    cluster.restart()
    cluster.apply(model("iris", gpu_memory=6 * GIB))
    assert "need 1 with 6 GiB, most free on one 4 GiB" in cluster.status("iris").reason
    cluster.delete("quarter")
    assert replica.loaded["iris", 1].gpus == (0,)


def test_a_burst_of_models_with_no_memory_is_booked_by_estimate_and_then_by_measurement(cluster):
    replica = cluster.connect()
    replica.sizes = {"a": (30 * MIB, 10 * MIB)}
    cluster.apply(*(model(f"m{each}", memory=0) for each in range(20)))
    assert len(replica.loaded) == 8, "the ninth would need its estimate of 30 MiB, and 20 MiB are free"
    cluster.restart()
    assert cluster.state.fleet.replicas[replica.id].room.memory == 20 * MIB


def test_busy_models_are_kept_apart(cluster):
    tight, roomy = cluster.connect(ordinal=0), cluster.connect(ordinal=1, memory=GIB)
    cluster.attach_gateway()
    cluster.apply(model("first"), model("second"))
    cluster.traffic(1, first=3, second=3)
    cluster.apply(model("second", "retrained"))
    assert (tight.names, roomy.names) == (["second"], ["first"])


def test_a_more_important_model_evicts_the_fewest_and_least_important(cluster):
    replica = cluster.connect()
    cluster.apply(model("vip", memory=30 * MIB, priority=3), model("big", memory=40 * MIB))
    cluster.apply(*(model(f"small-{each}", memory=10 * MIB) for each in range(3)))
    replica.holds = {"unload"}
    cluster.apply(model("iris", memory=35 * MIB, priority=5))
    assert cluster.status("iris").reason == "waiting for others to make way on pool/0"
    assert replica.loads("iris") == 0
    replica.release()
    assert replica.names == ["iris", "small-0", "small-1", "small-2", "vip"]
    assert cluster.status("big").reason.startswith("evicted from pool/0 by model iris version 1 (priority 5)")


@pytest.mark.parametrize("wish", [{"memory": 80 * MIB}, {"memory": GIB}, {"memory": 50 * MIB, "replicas": 2}])
def test_nothing_is_evicted_for_a_model_that_would_still_not_fit(cluster, wish):
    replica = cluster.connect()
    cluster.apply(model("equal", memory=30 * MIB, priority=5), model("lesser", memory=60 * MIB))
    cluster.apply(model("iris", priority=5, **wish))
    assert replica.names == ["equal", "lesser"]


def test_an_update_that_lacks_room_keeps_the_old_version_unless_it_is_to_be_recreated(cluster):
    replica = cluster.connect()
    cluster.apply(model("iris", memory=80 * MIB))
    cluster.apply(model("iris", "b", memory=80 * MIB))
    assert cluster.status("iris").reason.endswith("most free 20 MiB); version 1 keeps serving")
    cluster.apply(model("iris", "b", memory=80 * MIB, recreate=True))
    assert list(replica.loaded) == [("iris", 2)]


def test_the_old_version_returns_when_a_recreated_one_is_broken(cluster):
    replica = cluster.connect()
    replica.broken = {"bad"}
    cluster.apply(model("iris", memory=80 * MIB))
    cluster.apply(model("iris", "bad", memory=80 * MIB, recreate=True))
    cluster.wait(600)
    assert list(replica.loaded) == [("iris", 1)]
    assert replica.loads() == 3
    assert cluster.status("iris").state is ModelState.FAILED


def test_a_new_replica_gets_its_share_at_a_bounded_rate_and_then_nothing_moves(cluster):
    old = cluster.connect(ordinal=0, memory=GIB)
    cluster.apply(*(model(f"m{each}") for each in range(100)))
    new = cluster.connect(ordinal=1, memory=GIB)
    new.holds = {"load"}
    cluster.wait(60)
    assert (len(old.loaded), len(new.held)) == (100, 8)
    new.release()
    cluster.wait(60)
    assert (len(old.loaded), len(new.loaded), new.loads()) == (50, 50, 50)
    assert cluster.settle() is None


def test_small_copies_move_to_make_room_for_a_large_one(cluster):
    replicas = [cluster.connect(ordinal=each) for each in range(2)]
    cluster.apply(*(model(f"small-{each}", memory=20 * MIB) for each in range(4)))
    cluster.apply(model("large", memory=90 * MIB))
    assert cluster.status("large").state is ModelState.SCHEDULE_FAILED
    cluster.wait(2)
    assert sorted(len(replica.loaded) for replica in replicas) == [1, 4]
    assert cluster.status("large").state is ModelState.AVAILABLE


def test_a_drained_server_hands_its_models_to_another_before_it_lets_them_go(cluster):
    old = cluster.connect("old")
    cluster.apply(model("iris"))
    new = cluster.connect("new")
    new.holds = {"load"}
    cluster.send(Admit("old", None, Admission.DRAINING))
    assert (old.names, cluster.status("iris").server) == (["iris"], "old")
    new.release()
    assert (old.names, cluster.status("iris").server) == ([], "new")


def test_a_dry_run_foretells_what_then_happens_and_changes_nothing(cluster):
    replica = cluster.connect()
    cluster.apply(model("lesser", memory=60 * MIB))
    request = Apply((model("iris", memory=70 * MIB, priority=1), model("huge", memory=GIB)))
    stored = dict(cluster.store)
    rehearsal = rehearse(position_of(cluster.state), request)
    cluster.settle()
    assert (cluster.store, replica.names) == (stored, ["lesser"])
    assert [(each.name, each.fits, each.replicas) for each in rehearsal.forecasts] == [
        ("iris", True, ["pool/0"]),
        ("huge", False, []),
    ]
    cluster.send(request)
    assert rehearsal.evictions == cluster.noted("Evicted") != []
    assert rehearsal.forecasts[1].reason == cluster.status("huge").reason
