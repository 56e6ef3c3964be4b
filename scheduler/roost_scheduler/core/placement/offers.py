"""Chooses where a version's copies should be. It changes nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.objects import FAILED, LOADED, LOADING, Copy, Replica, Server, Version
from roost_scheduler.core.placement.filters import refuse
from roost_scheduler.core.placement.fleet import Fleet
from roost_scheduler.core.placement.resources import Demand


class Offer(NamedTuple):
    """What one server can do for a version."""

    kept: list[Copy]
    fresh: list[Replica]
    retries: list[Replica]  # Where a load of this version has failed before.

    @property
    def size(self) -> int:
        return len(self.kept) + len(self.fresh) + len(self.retries)


NOTHING = Offer([], [], [])


def best_offer(fleet: Fleet, version: Version, *, fresh: bool, retries: bool) -> Offer:
    """The server that comes closest to the wanted count, and among those the one that changes least."""
    wanted = version.wanted
    staying = _staying_by_server(version)

    def offer(server: Server) -> Offer:
        kept = staying.get(server, [])[:wanted]
        if len(kept) == wanted or not fresh:
            return Offer(kept, [], [])
        untried, tried = _pick(server, version, wanted - len(kept))
        return Offer(kept, untried, tried if retries else [])

    offers = [offer(server) for server in staying]
    if not any(len(each.kept) + len(each.fresh) == wanted for each in offers):
        offers += [offer(server) for server in fleet.suiting(version.demand.needs) if server not in staying]
    if len(offers) == 1:
        return offers[0]
    return max(offers, key=lambda each: _merit(each, version), default=NOTHING)


def _staying_by_server(version: Version) -> dict[Server, list[Copy]]:
    """The copies that need not move, those most worth keeping first."""
    staying: dict[Server, list[Copy]] = {}
    for copy in sorted(version.copies, key=lambda copy: (copy.phase is not LOADED, copy.failures)):
        if copy.phase in (LOADED, LOADING) and copy.replica.admission is not Admission.DRAINING:
            staying.setdefault(copy.replica.server, []).append(copy)
    return staying


def _pick(server: Server, version: Version, missing: int) -> tuple[list[Replica], list[Replica]]:
    """Up to `missing` replicas: untried ones, then those that have failed least."""
    untried: list[Replica] = []
    tried: list[Copy] = []
    for replica in _by_preference(server, version.demand):
        if refuse(version.demand, replica):
            continue
        if (copy := replica.copies.get(version.key)) is None:
            untried.append(replica)
            if len(untried) == missing:
                break
        elif copy.phase is FAILED:
            tried.append(copy)
    tried.sort(key=lambda copy: copy.failures)
    return untried, [copy.replica for copy in tried[: missing - len(untried)]]


def _by_preference(server: Server, demand: Demand) -> Iterator[Replica]:
    """The replicas with enough memory, best first.

    Copies spread out while that leaves a replica half empty, which shares the work and the risk. From then on they
    go where they fit most tightly, which keeps the remaining room in pieces that a large model can use.
    """
    unvisited = len(server.by_room)
    for _, _, replica in reversed(server.by_room):
        if not _stays_half_empty(replica, demand):
            break
        unvisited -= 1
        yield replica
    first_to_fit = server.by_room.bisect_left((demand.memory,))  # type: ignore[arg-type]
    for _, _, replica in server.by_room.islice(first_to_fit, unvisited):
        yield replica


def _stays_half_empty(replica: Replica, demand: Demand) -> bool:
    return 2 * (replica.free_memory - demand.memory) >= replica.profile.memory


def _merit(offer: Offer, version: Version) -> tuple[int, ...]:
    loaded = sum(copy.phase is LOADED for copy in offer.kept)
    failures = sum(replica.copies[version.key].failures for replica in offer.retries)
    room = 0
    if offer.fresh:  # The order of `_by_preference`, across servers.
        best = offer.fresh[0]
        room = best.free_memory if _stays_half_empty(best, version.demand) else -best.free_memory
    return offer.size, -failures, loaded, len(offer.kept), room
