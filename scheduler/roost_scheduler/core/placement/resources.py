"""What one copy asks of a replica."""

from functools import lru_cache

from msgspec import Struct

from roost_scheduler.core.definitions import Spec

# Booked for a model that states no memory, so that such models spread out too.
NOMINAL_MEMORY = 2**20


class Needs(Struct, frozen=True, gc=False, cache_hash=True):
    """The part of a demand that a replica meets or does not, however full it is."""

    requirements: frozenset[str]
    server: str


class Demand(Struct, frozen=True, gc=False):
    needs: Needs
    memory: int


def demand_of(spec: Spec, adopted_on: str = "") -> Demand:
    return Demand(_shared_needs(spec.requirements, adopted_on or spec.server), spec.memory or NOMINAL_MEMORY)


@lru_cache(maxsize=1024)
def _shared_needs(requirements: tuple[str, ...], server: str) -> Needs:
    return Needs(frozenset(requirements), server)
