"""What replicas offer and what is booked, read from their ledgers without a look at any copy."""

from collections.abc import Iterable
from dataclasses import dataclass

from roost_scheduler.core.placement.resources import whole
from roost_scheduler.core.servers.objects import Replica, Server


@dataclass(slots=True)
class Capacity:
    replicas: int = 0
    memory: int = 0
    memory_booked: int = 0
    cpus: float = 0
    cpus_booked: float = 0
    gpus: int = 0
    gpu_memory: int = 0
    gpu_memory_booked: int = 0
    copies: int = 0
    workers: int = 0


def capacity_of(replicas: Iterable[Replica]) -> Capacity:
    total = Capacity()
    for replica in replicas:
        offered, free = whole(replica.profile), replica.room
        total.replicas += 1
        total.memory += offered.memory
        total.memory_booked += offered.memory - free.memory
        total.cpus += offered.millicpus / 1000
        total.cpus_booked += (offered.millicpus - free.millicpus) / 1000
        total.gpus += len(offered.gpus)
        total.gpu_memory += sum(offered.gpus)
        total.gpu_memory_booked += sum(offered.gpus) - sum(free.gpus)
        total.copies += replica.loaded
        total.workers += len(replica.seats)
    return total


def missing_replicas(server: Server) -> int:
    return max(0, server.declaration.expected_replicas - len(server.replicas)) if server.declaration else 0
