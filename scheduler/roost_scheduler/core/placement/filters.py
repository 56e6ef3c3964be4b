"""Each filter judges one replica by itself: it passes, or says why not."""

from fnmatch import fnmatchcase

from roost_common import limits
from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.placement import refusals
from roost_scheduler.core.placement.refusals import Refusal
from roost_scheduler.core.placement.resources import Demand, Needs, Room, usable_gpus, whole
from roost_scheduler.core.servers.objects import Replica


def shared_or_named(needs: Needs, replica: Replica) -> Refusal | None:
    if needs.server:
        return None if needs.server == replica.id.server else refusals.NotNamed(needs.server)
    return None if replica.profile.shared else refusals.Private()


def capable(needs: Needs, replica: Replica) -> Refusal | None:
    if missing := needs.requirements - replica.profile.capabilities:
        return refusals.LacksCapabilities(tuple(sorted(missing)))
    return None


def labelled(needs: Needs, replica: Replica) -> Refusal | None:
    labels = replica.profile.labels
    for key, value in needs.selector:
        if labels.get(key) != value:
            return refusals.LacksLabel(f"{key}={value}")
    if needs.spread_by and needs.spread_by not in labels:
        return refusals.LacksLabel(f"{needs.spread_by} to spread by")
    return None


def runs_the_image(needs: Needs, replica: Replica) -> Refusal | None:
    if needs.image is None:
        return None
    if (workshop := replica.profile.workshop) is None:
        return refusals.RunsNoJobs()
    if needs.image and not any(fnmatchcase(needs.image, pattern) for pattern in workshop.images):
        return refusals.LacksImage(needs.image)
    return None


def admits_more(_demand: Demand, replica: Replica, _room: Room) -> Refusal | None:
    return None if replica.admission is Admission.OPEN else refusals.Closed(replica.admission)


def not_crowded(demand: Demand, replica: Replica, _room: Room) -> Refusal | None:
    """An agent must be able to list all its copies in one hello."""
    if len(replica.copies) >= limits.COPIES_PER_REPLICA or replica.weight > 0.9 * limits.MESSAGE_BYTES:
        return refusals.Crowded() if demand.needs.image is None else None
    return None


def enough_gpus(demand: Demand, replica: Replica, room: Room) -> Refusal | None:
    profile = replica.profile
    if not demand.gpus or (usable := len(usable_gpus(demand, room, profile))) >= demand.gpus:
        return None
    if (present := len(usable_gpus(demand, whole(profile), profile))) < demand.gpus:
        return refusals.TooFewGpus(present, max(profile.gpus, default=0), demand.gpus, demand.gpu_memory)
    return refusals.LacksGpus(usable, max(room.gpus), demand.gpus, demand.gpu_memory)


def enough_memory(demand: Demand, replica: Replica, room: Room) -> Refusal | None:
    if room.memory >= demand.memory:
        return None
    if replica.profile.memory < demand.memory:
        return refusals.TooSmall(replica.profile.memory, demand.memory)
    return refusals.LacksMemory(room.memory, demand.memory)


def enough_cpus(demand: Demand, _replica: Replica, room: Room) -> Refusal | None:
    if demand.millicpus and room.millicpus < demand.millicpus:
        return refusals.LacksCpus(room.millicpus, demand.millicpus)
    return None


# The verdicts of the first kind hold for as long as the replica stays connected, so they are cached and indexed.
SUITABILITY = (shared_or_named, capable, labelled, runs_the_image)
ROOM = (admits_more, not_crowded, enough_gpus, enough_memory, enough_cpus)


def unsuitable(needs: Needs, replica: Replica) -> Refusal | None:
    for judge in SUITABILITY:
        if refusal := judge(needs, replica):
            return refusal
    return None


def no_room(demand: Demand, replica: Replica, room: Room) -> Refusal | None:
    for judge in ROOM:
        if refusal := judge(demand, replica, room):
            return refusal
    return None


def refuse(demand: Demand, replica: Replica, room: Room) -> Refusal | None:
    """The first filter's objection, if any has one. `room` is the replica's own, or what a plan would leave it."""
    return unsuitable(demand.needs, replica) or no_room(demand, replica, room)
