"""Works out what each server can do for a version. It changes nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from roost_scheduler.core.models.objects import FAILED, LOADED, Copy, Version
from roost_scheduler.core.placement import score
from roost_scheduler.core.placement.eviction import Clearing
from roost_scheduler.core.placement.filters import no_room
from roost_scheduler.core.placement.fleet import Fleet
from roost_scheduler.core.servers.objects import Replica, Server


class Offer(Struct, frozen=True):
    server: Server | None
    kept: Sequence[Copy] = ()
    fresh: Sequence[Replica] = ()
    retries: Sequence[Replica] = ()  # Where a load of this version has failed before.
    clearings: Sequence[Clearing] = ()  # Where there will be room once others have made way.

    @property
    def size(self) -> int:
        return len(self.kept) + len(self.fresh) + len(self.retries) + len(self.clearings)

    def only_kept(self) -> "Offer":
        return Offer(self.server, self.kept)


NOTHING = Offer(None)


class Leeway(Struct, frozen=True):
    """What may be tried just now."""

    fresh: bool
    retries: bool
    heat: Counter[Replica] | None = None  # Given for a busy model.


def is_met(version: Version) -> bool:
    """Whether it has just the copies that it wants, all sound and on one server, so that there is nothing to choose."""
    copies = version.copies
    if len(copies) != version.wanted:
        return False
    return all(copy.stays and not copy.failures and copy.replica.server is copies[0].replica.server for copy in copies)


def offers_for(fleet: Fleet, version: Version, leeway: Leeway) -> list[Offer]:
    """Other servers are asked only if none that it is on can take all of it, and only until enough of them can."""
    wanted = version.wanted
    staying = _staying_by_server(version) if version.copies else {}

    def offer(server: Server) -> Offer:
        kept = staying.get(server, [])[:wanted]
        if len(kept) == wanted or not leeway.fresh:
            return Offer(server, kept)
        untried, tried = _pick(_ranked(fleet, server, version, kept, leeway.heat), version, wanted - len(kept))
        return Offer(server, kept, untried, tried if leeway.retries else ())

    offers = [offer(server) for server in staying]
    if any(len(each.kept) + len(each.fresh) == wanted for each in offers):
        return offers
    good = 0
    for server in score.in_turn(fleet.suiting(version.demand.needs), version.name):
        if server not in staying:
            offers.append(made := offer(server))
            good += len(made.fresh) == wanted and not score.idle_gpus(made.fresh[0], version.demand)
            if good == score.SAMPLE:
                break
    return offers


def best(offers: list[Offer], version: Version) -> Offer:
    """The one that comes closest to the wanted count, and among those the one that harms and changes least."""
    if len(offers) == 1:
        return offers[0]
    return max(offers, key=lambda offer: _merit(offer, version), default=NOTHING)


def is_vacant(replica: Replica, version: Version) -> bool:
    """Whether nothing of this version is in the way of a new copy."""
    return (copy := replica.copies.get(version.key)) is None or copy.phase is FAILED


def _staying_by_server(version: Version) -> dict[Server, list[Copy]]:
    """The copies that need not move, those most worth keeping first."""
    staying = [copy for copy in version.copies if copy.stays]
    if len(staying) > version.wanted:
        if label := version.demand.needs.spread_by:
            spread = score.spread_out([copy.replica for copy in staying], label)
            staying = [replica.copies[version.key] for replica in spread]
        staying.sort(key=lambda copy: (copy.phase is not LOADED, copy.failures))
    by_server: dict[Server, list[Copy]] = {}
    for copy in staying:
        by_server.setdefault(copy.replica.server, []).append(copy)
    return by_server


def _ranked(
    fleet: Fleet, server: Server, version: Version, kept: list[Copy], heat: Counter[Replica] | None
) -> Iterable[Replica]:
    """The replicas that pass every filter and have no copy in the way, best first."""
    demand = version.demand
    suitable, zones = fleet.match(server, demand.needs)
    ranked: Iterable[Replica] = (
        replica
        for replica in score.by_room(server, suitable, demand)
        if is_vacant(replica, version) and not no_room(demand, replica, replica.room)
    )
    if version.cached_on:
        ranked = sorted(ranked, key=lambda replica: replica.id not in version.cached_on)
    if heat is not None:
        ranked = score.coolest_first(ranked, heat)
    if label := demand.needs.spread_by:
        ranked = score.best_of_each_zone(ranked, label, zones, most=version.wanted + len(version.copies))
        ranked = score.spread_out(ranked, label, taken=(copy.replica for copy in kept))
    return ranked


def _pick(ranked: Iterable[Replica], version: Version, missing: int) -> tuple[list[Replica], list[Replica]]:
    """Up to `missing` replicas: untried ones, then those that have failed least."""
    untried: list[Replica] = []
    tried: list[Replica] = []
    for replica in ranked:
        (tried if version.key in replica.copies else untried).append(replica)
        if len(untried) == missing:
            return untried, []
    tried.sort(key=lambda replica: replica.copies[version.key].failures)
    return untried, tried[: missing - len(untried)]


def _merit(offer: Offer, version: Version) -> tuple[object, ...]:
    harm = tuple(-part for part in max(clearing.harm for clearing in offer.clearings)) if offer.clearings else ()
    failures = sum(replica.copies[version.key].failures for replica in offer.retries) if offer.retries else 0
    loaded = sum(copy.phase is LOADED for copy in offer.kept) if offer.kept else 0
    room = score.room_score(offer.fresh[0], version.demand) if offer.fresh else ()
    return offer.size, not offer.clearings, harm, -failures, loaded, len(offer.kept), room
