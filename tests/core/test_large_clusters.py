"""Placement weighs only a sample of a large cluster, and still keeps its rules."""

from collections import Counter

import pytest

from roost_scheduler.core.definitions import ReplicaId
from roost_scheduler.core.events import Apply, Hello
from roost_scheduler.core.machine import BATCH_WORK
from roost_scheduler.core.models.objects import ModelState
from roost_scheduler.core.placement import eviction, offers
from roost_scheduler.core.placement.score import SAMPLE
from tests.core.cluster import GIB, MIB, model

MANY = 10 * SAMPLE


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of a function from now on."""

    def count(owner, name):
        function, made = getattr(owner, name), []
        monkeypatch.setattr(owner, name, lambda *arguments: made.append(None) or function(*arguments))
        return made

    return count


def fill(cluster, **deployment):
    agents = [cluster.connect(ordinal=each, memory=10 * MIB) for each in range(MANY)]
    cluster.apply(*(model(f"m{each}", memory=10 * MIB, **deployment) for each in range(MANY - 1)))
    return agents


def test_an_eviction_weighs_a_sample_and_still_finds_the_least_important(cluster, calls):
    fill(cluster, priority=1)
    cluster.apply(model("least", memory=10 * MIB))
    weighed = calls(eviction.Sketch, "_clear")
    cluster.apply(model("urgent", memory=10 * MIB, priority=2))
    assert [note.name for note in cluster.noted("Evicted")] == ["least"]
    cluster.apply(model("next", memory=10 * MIB, priority=2))
    assert cluster.status("next").state is ModelState.AVAILABLE
    assert len(weighed) <= 2 * SAMPLE


def test_nothing_is_evicted_while_room_is_coming_free_anywhere(cluster):
    for agent in fill(cluster):
        agent.holds.add("unload")
    cluster.apply(model("going", memory=10 * MIB))
    cluster.delete("going")
    cluster.apply(model("urgent", memory=10 * MIB, priority=1))
    assert cluster.noted("Evicted") == []
    assert "waiting for others to make way" in cluster.status("urgent").reason


def test_among_many_servers_a_sample_is_asked_and_all_get_work(cluster, calls):
    agents = [cluster.connect(f"pool-{each}") for each in range(MANY)]
    asked = calls(offers, "no_room")
    cluster.apply(*(model(f"m{each}") for each in range(10 * MANY)))
    assert len(asked) <= SAMPLE * 10 * MANY
    assert all(5 <= len(agent.loaded) <= 15 for agent in agents)


def test_the_one_server_with_room_is_found_and_gpus_are_spared(cluster):
    for each in range(MANY):
        cluster.connect(f"gpu-{each}", gpus=(GIB,))
    plain, large = cluster.connect("plain"), cluster.connect("large", memory=GIB, gpus=(GIB,))
    cluster.apply(*(model(f"m{each}") for each in range(10)), model("huge", memory=GIB))
    assert (len(plain.loaded), large.names) == (10, ["huge"])


def test_a_selector_or_a_spread_looks_at_few_replicas(cluster, calls):
    for each in range(MANY):
        cluster.connect(ordinal=each, labels={"rack": str(each // 2), "zone": str(each % 3)})
    judged = calls(offers, "no_room")
    cluster.apply(model("racked", replicas=2, selector=[("rack", "7")]), model("spread", replicas=6, spread_by="zone"))
    ordinals = {
        name: [agent.id.ordinal for agent in cluster.agents if name in agent.names] for name in ("racked", "spread")
    }
    assert ordinals["racked"] == [14, 15]
    assert Counter(each % 3 for each in ordinals["spread"]) == {0: 2, 1: 2, 2: 2}
    assert len(judged) < MANY / 2


def test_room_that_comes_free_during_a_rollout_goes_first_to_a_model_that_was_waiting(cluster):
    agent = cluster.connect(memory=10 * MIB)
    cluster.apply(model("iris", memory=10 * MIB))
    cluster.connect(ordinal=1, memory=MIB)
    agent.disconnect()
    cluster.core.handle(Apply(tuple(model(f"m{each}") for each in range(3 * BATCH_WORK))), cluster.now)
    assert cluster.connect(ordinal=2, memory=10 * MIB).names == ["iris"]


def test_waiters_that_are_called_in_vain_do_not_stop_a_rollout(cluster):
    cluster.connect(memory=10 * MIB)
    cluster.apply(model("filler", memory=10 * MIB))
    cluster.apply(*(model(f"triple{each}", replicas=3) for each in range(3 * BATCH_WORK)))
    cluster.core.handle(Apply((model("new"),)), cluster.now)
    cluster.core.handle(Hello(ReplicaId("pool", 1), 99, cluster.agents[0].profile), cluster.now)
    assert [order.definition.name for order in cluster.core.settle(cluster.now).orders[99]] == ["new"]
