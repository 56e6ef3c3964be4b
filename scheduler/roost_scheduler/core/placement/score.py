"""Orders the replicas that could take a copy, best first."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator

from roost_scheduler.core.placement.resources import Demand
from roost_scheduler.core.servers.objects import Replica, Server


def by_room(server: Server, demand: Demand) -> Iterator[Replica]:
    """The replicas with enough memory.

    Copies spread out while that leaves a replica half empty, which shares the work and the risk. From then on they
    go where they fit most tightly, which keeps the remaining room in pieces that a large model can use.
    """
    unvisited = len(server.by_room)
    for _, _, replica in reversed(server.by_room):
        if not stays_half_empty(replica, demand.memory):
            break
        unvisited -= 1
        yield replica
    for index in range(bisect_left(server.by_room, (demand.memory,)), unvisited):
        yield server.by_room[index][2]


def room_score(replica: Replica, demand: Demand) -> tuple[int, int]:
    """The order of `by_room`, to compare across servers. GPUs are kept for what needs them."""
    idle_gpus = 0 if demand.gpus else len(replica.profile.gpus)
    return -idle_gpus, replica.room.memory if stays_half_empty(replica, demand.memory) else -replica.room.memory


def stays_half_empty(replica: Replica, memory: int) -> bool:
    return 2 * (replica.room.memory - memory) >= replica.profile.memory


def coolest_first(replicas: Iterable[Replica], heat: Counter[Replica]) -> list[Replica]:
    return sorted(replicas, key=heat.__getitem__)


def spread_out(replicas: Iterable[Replica], label: str, taken: Iterable[Replica] = ()) -> list[Replica]:
    """Reorders them so that each in turn is from a zone with the fewest copies so far."""
    zones = Counter(zone_of(replica, label) for replica in taken)
    turns = {}
    for replica in replicas:
        turns[replica] = zones[zone := zone_of(replica, label)]
        zones[zone] += 1
    return sorted(turns, key=turns.__getitem__)


def zone_of(replica: Replica, label: str) -> str:
    return replica.profile.labels.get(label, "")
