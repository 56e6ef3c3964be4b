"""Says how each server suits a version or a worker, by the same filters that place it."""

from collections.abc import Callable, Container, Iterable
from functools import partial
from typing import NamedTuple

from roost_common.words import count
from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.models.objects import FAILED, WANTED, Version
from roost_scheduler.core.placement.filters import refuse
from roost_scheduler.core.placement.fleet import Fleet
from roost_scheduler.core.placement.refusals import (
    Closed,
    FailedToLoad,
    NoReplicas,
    Refusal,
    StillUnloading,
    TooFewReplicas,
)
from roost_scheduler.core.placement.resources import Demand, Needs
from roost_scheduler.core.servers.objects import Replica, Server

# With more servers than this, a reason counts them instead of naming them.
NAMED_SERVERS = 3
CACHED_REASONS = 10_000

Objection = Callable[[Replica], Refusal | None]


class Verdict(NamedTuple):
    server: Server
    refusals: dict[Replica, Refusal]
    need: int

    @property
    def fitting(self) -> int:
        return len(self.server.replicas) - len(self.refusals)

    @property
    def fits(self) -> bool:
        return self.fitting >= self.need

    @property
    def shortage(self) -> Refusal | None:
        have = len(self.server.replicas)
        if have >= self.need:
            return None
        return TooFewReplicas(have, self.need) if have else NoReplicas()

    @property
    def main_refusal(self) -> Refusal:
        """Of a server that does not fit."""
        if self.shortage and (self.fitting or not self.refusals):
            return self.shortage
        return _grouped(self.refusals.values())[0][1]

    def describe(self) -> str:
        replicas = count(len(self.server.replicas), "replica")
        parts = [
            f"{number} of {replicas} {refusal.describe(number)}" for number, refusal in _grouped(self.refusals.values())
        ]
        if shortage := self.shortage:
            parts.insert(0, shortage.describe())
        elif self.fits:
            parts.insert(0, f"{self.fitting} of {replicas} can hold it")
        return ", ".join(parts)


def judge(server: Server, need: int, objection: Objection) -> Verdict:
    refusals = {replica: refusal for replica in server.replicas.values() if (refusal := objection(replica))}
    return Verdict(server, refusals, need)


def why_no_copies(fleet: Fleet, version: Version, need: int) -> str:
    """Thousands of waiting models tend to share a few demands, and so a few reasons."""
    key = (version.demand, need)
    if version.copies or key not in fleet.reasons:
        reason = why_unplaced(fleet, version.demand.needs, need, partial(objection_to, version))
        if version.copies or len(fleet.reasons) >= CACHED_REASONS:
            return reason
        fleet.reasons[key] = reason
    return fleet.reasons[key]


def why_unplaced(fleet: Fleet, needs: Needs, need: int, objection: Objection) -> str:
    """Why no server has `need` replicas to offer."""
    if pinned := needs.server:
        servers = [fleet.servers.get(pinned) or Server(pinned)]
    else:
        servers = list(fleet.servers.values())
    if not servers:
        return "there are no servers: no agent is connected"
    verdicts = [verdict for server in servers if not (verdict := judge(server, need, objection)).fits]
    if len(verdicts) < len(servers):
        return "room has just been found for it"
    if len(verdicts) <= NAMED_SERVERS:
        verdicts.sort(key=lambda verdict: verdict.server not in fleet.suiting(needs))  # The nearest misses first.
        return "; ".join(f"{verdict.server.name}: {verdict.describe()}" for verdict in verdicts)
    groups = _grouped(verdict.main_refusal for verdict in verdicts)
    return f"of {len(servers)} servers, " + "; ".join(f"{number} {each.describe(number)}" for number, each in groups)


def objection_to(version: Version, replica: Replica) -> Refusal | None:
    copy = replica.copies.get(version.key)
    if copy is None:
        return refuse(version.demand, replica, replica.room)
    if copy.phase in WANTED:
        return Closed(replica.admission) if replica.admission is Admission.DRAINING else None
    if copy.phase is FAILED:
        return refuse(version.demand, replica, replica.room) or FailedToLoad()
    return StillUnloading()


def objection_to_worker(demands: list[Demand], held: Container[Replica], replica: Replica) -> Refusal | None:
    """A replica suits a job if it could take any one of its workers."""
    refusals = [refuse(demand, replica, replica.room) for demand in demands]
    return refusals[0] if all(refusals) and replica not in held else None


def _grouped(refusals: Iterable[Refusal]) -> list[tuple[int, Refusal]]:
    """How many share each cause, the commonest first, and the nearest miss among them."""
    groups: dict[tuple[type, str], list[Refusal]] = {}
    for refusal in refusals:
        groups.setdefault((type(refusal), refusal.cause()), []).append(refusal)
    return sorted(((len(group), max(group)) for group in groups.values()), key=lambda pair: -pair[0])
