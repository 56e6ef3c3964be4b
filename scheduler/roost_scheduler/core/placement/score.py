"""Orders the replicas that could take a copy, best first."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from typing import TypeVar
from zlib import crc32

from roost_scheduler.core.placement.resources import Demand
from roost_scheduler.core.servers.objects import Replica, Server

# Of many servers or replicas that would all do, only this many are weighed against each other.
SAMPLE = 8

Item = TypeVar("Item")


def in_turn(items: list[Item], name: str) -> list[Item]:
    """Each name samples them from a place of its own, which is the same in a dry run."""
    start = crc32(name.encode()) % len(items) if len(items) > SAMPLE else 0
    return items[start:] + items[:start]


def by_room(server: Server, suitable: Set[Replica], demand: Demand) -> Iterator[Replica]:
    """The suitable replicas with enough memory.

    Copies spread out while that leaves a replica half empty, which shares the work and the risk. From then on they
    go where they fit most tightly, which keeps the remaining room in pieces that a large model can use.
    """
    are_few = SAMPLE * len(suitable) < len(server.by_room)
    entries = sorted(replica.room_entry for replica in suitable) if are_few else server.by_room
    unvisited = len(entries)
    for _, _, replica in reversed(entries):
        if replica in suitable:
            if not stays_half_empty(replica, demand.memory):
                break
            yield replica
        unvisited -= 1
    for index in range(bisect_left(entries, (demand.memory,)), unvisited):
        if (replica := entries[index][2]) in suitable:
            yield replica


def room_score(replica: Replica, demand: Demand) -> tuple[int, int]:
    """The order of `by_room`, to compare across servers."""
    room = replica.room.memory if stays_half_empty(replica, demand.memory) else -replica.room.memory
    return -idle_gpus(replica, demand), room


def idle_gpus(replica: Replica, demand: Demand) -> int:
    """GPUs are kept for what needs them."""
    return 0 if demand.gpus else len(replica.profile.gpus)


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


def best_of_each_zone(replicas: Iterable[Replica], label: str, zones: int, most: int) -> Iterator[Replica]:
    """It reads on only until each of the zones has given that many."""
    given = Counter[str]()
    for replica in replicas:
        given[zone := zone_of(replica, label)] += 1
        if given[zone] <= most:
            yield replica
        if given[zone] == most and not (zones := zones - 1):
            return


def zone_of(replica: Replica, label: str) -> str:
    return replica.profile.labels.get(label, "")
