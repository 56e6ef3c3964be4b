"""What a dry run leaves behind."""

import gc
from collections import Counter
from contextlib import suppress

import pytest

from roost_scheduler.core.events import Apply
from roost_scheduler.core.jobs.objects import Job, Worker
from roost_scheduler.core.models.objects import Copy, Version
from roost_scheduler.core.outcome import Invalid
from roost_scheduler.core.rehearsal import position_of, rehearse
from roost_scheduler.core.servers.objects import Replica, Server
from tests.core.cluster import GIB, MIB, job, model

URGENT = model("urgent", memory=95 * MIB, priority=1)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def core_objects():
    return Counter(
        type(each) for each in gc.get_objects() if type(each) in (Copy, Version, Replica, Server, Job, Worker)
    )


@pytest.mark.parametrize("definitions", [(URGENT, model("m0", "b")), (URGENT, URGENT)], ids=["evicts", "is refused"])
def test_a_dry_run_leaves_nothing_for_the_garbage_collector(cluster, no_collector, definitions):
    agents = [cluster.connect(ordinal=each, cpus=1) for each in range(4)]
    cluster.apply(
        *(model(f"m{each}") for each in range(40)), model("huge", memory=GIB), job("runs", 2), job("waits", 9)
    )
    cluster.apply(model("stranded", server="gone"), model("everywhere", replicas=4))
    cluster.connect("gone").disconnect()
    agents[-1].disconnect()
    position = position_of(cluster.state)
    before = core_objects()
    with suppress(Invalid):
        rehearse(position, Apply(definitions))
    assert core_objects() == before
