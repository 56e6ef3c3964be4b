"""Each filter judges one replica by itself: it passes, or says why not."""

from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.objects import Replica
from roost_scheduler.core.placement.refusals import (
    Closed,
    LacksCapabilities,
    LacksMemory,
    NotNamed,
    Private,
    Refusal,
    TooSmall,
)
from roost_scheduler.core.placement.resources import Demand, Needs


def shared_or_named(needs: Needs, replica: Replica) -> Refusal | None:
    if needs.server:
        return None if needs.server == replica.id.server else NotNamed(needs.server)
    return None if replica.profile.shared else Private()


def capable(needs: Needs, replica: Replica) -> Refusal | None:
    if missing := needs.requirements - replica.profile.capabilities:
        return LacksCapabilities(tuple(sorted(missing)))
    return None


def admits_copies(_: Demand, replica: Replica) -> Refusal | None:
    return None if replica.admission is Admission.OPEN else Closed(replica.admission)


def enough_memory(demand: Demand, replica: Replica) -> Refusal | None:
    if replica.free_memory >= demand.memory:
        return None
    if replica.profile.memory < demand.memory:
        return TooSmall(replica.profile.memory, demand.memory)
    return LacksMemory(replica.free_memory, demand.memory)


# The verdicts of the first kind hold for as long as the replica stays connected, so they are cached and indexed.
SUITABILITY = (shared_or_named, capable)
ROOM = (admits_copies, enough_memory)


def unsuitable(needs: Needs, replica: Replica) -> Refusal | None:
    for judge in SUITABILITY:
        if refusal := judge(needs, replica):
            return refusal
    return None


def refuse(demand: Demand, replica: Replica) -> Refusal | None:
    """The first filter's objection, if any has one."""
    if refusal := unsuitable(demand.needs, replica):
        return refusal
    for judge in ROOM:
        if refusal := judge(demand, replica):
            return refusal
    return None
