"""The servers, their connected replicas, and the indexes that placement reads."""

from bisect import bisect_left, insort
from math import inf
from typing import NamedTuple

from roost_scheduler.core.definitions import ReplicaId
from roost_scheduler.core.placement.filters import unsuitable
from roost_scheduler.core.placement.resources import Demand, Needs, Room
from roost_scheduler.core.placement.score import zone_of
from roost_scheduler.core.servers.objects import Replica, Server

_CACHED_NEEDS = 1024


class Match(NamedTuple):
    """The replicas of one server that suit some needs, and how many zones they are in."""

    replicas: set[Replica]
    zones: int


class Fleet:
    def __init__(self) -> None:
        self.servers: dict[str, Server] = {}
        self.replicas: dict[ReplicaId, Replica] = {}
        self.lowest_standing = inf  # That was ever booked. Most clusters never need to look for victims.
        self.reasons: dict[tuple[Demand, int], str] = {}  # Why such copies have no place, until anything changes.
        self._suiting: dict[Needs, list[Server]] = {}
        self._matches: dict[Needs, dict[Server, Match]] = {}

    def server(self, name: str) -> Server:
        if name not in self.servers:
            self.servers[name] = Server(name)
        return self.servers[name]

    def prune(self, server: Server) -> None:
        """A server exists for as long as it is declared, cordoned or has a replica."""
        self.reasons.clear()
        if not (server.declaration or server.cordons or server.replicas):
            del self.servers[server.name]

    def add(self, replica: Replica) -> None:
        self.replicas[replica.id] = replica.server.replicas[replica.id.ordinal] = replica
        insort(replica.server.by_room, replica.room_entry)
        self._forget_matches()
        self.reasons.clear()

    def remove(self, replica: Replica) -> None:
        del self.replicas[replica.id], replica.server.replicas[replica.id.ordinal]
        _unlist(replica)
        self._forget_matches()
        self.prune(replica.server)

    def set_room(self, replica: Replica, room: Room) -> None:
        _unlist(replica)
        replica.room = room
        self.reasons.clear()
        insort(replica.server.by_room, replica.room_entry)

    def suiting(self, needs: Needs) -> list[Server]:
        """The servers with a replica that could take such a copy, if it had room."""
        if (servers := self._suiting.get(needs)) is None:
            if len(self._suiting) == _CACHED_NEEDS:
                self._forget_matches()
            servers = self._suiting[needs] = [
                server
                for server in self.servers.values()
                if any(not unsuitable(needs, replica) for replica in server.replicas.values())
            ]
        return servers

    def match(self, server: Server, needs: Needs) -> Match:
        if needs not in self._matches and len(self._matches) == _CACHED_NEEDS:
            self._forget_matches()
        matches = self._matches.setdefault(needs, {})
        if (match := matches.get(server)) is None:
            replicas = {replica for replica in server.replicas.values() if not unsuitable(needs, replica)}
            match = matches[server] = Match(replicas, len({zone_of(replica, needs.spread_by) for replica in replicas}))
        return match

    def _forget_matches(self) -> None:
        self._suiting.clear()
        self._matches.clear()


def _unlist(replica: Replica) -> None:
    by_room = replica.server.by_room
    del by_room[bisect_left(by_room, replica.room_entry)]
