"""Every route, in shards that are written out only when a gateway needs them."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from sortedcontainers import SortedSet

from roost_proto.xds import envoy_pb2 as xds
from roost_scheduler.core.routes import Address, Route
from roost_scheduler.routing import layout, lines, resources
from roost_scheduler.routing.hosts import Hosts


class Edition(NamedTuple):
    """One shard at one moment."""

    resource: xds.Resource
    addresses: frozenset[Address]


class _Shard:
    def __init__(self) -> None:
        self.routes: dict[str, Route] = {}
        self.lines: dict[str, lines.Line] = {}  # Of the routes that have not changed since the last edition.
        self.edition: Edition | None = None
        self.hosts: set[str] = set()

    def unwritten(self) -> dict[str, Route]:
        return {name: self.routes[name] for name in self.routes.keys() - self.lines.keys()}


class Table:
    """Calls `changed` with the shards that a gateway must look at again."""

    def __init__(self, changed: Callable[[Iterable[int]], None]) -> None:
        self.revision = 0
        self._changed = changed
        self._hosts = Hosts(self._forget_lines)
        self._shards = [_Shard() for _ in range(layout.SHARDS)]
        self._openai_names: SortedSet[str] = SortedSet()
        self._listing: Edition | None = None

    def update(self, revision: int, changes: Mapping[str, Route | None]) -> None:
        self.revision, touched = revision, set()
        for name, route in changes.items():
            number = zlib.crc32(name.encode()) % layout.SHARDS
            touched.add(number)
            shard = self._shards[number]
            shard.edition = None
            shard.lines.pop(name, None)
            if route is None:
                shard.routes.pop(name, None)
            else:
                shard.routes[name] = route
            if _takes_openai(route) != (name in self._openai_names):
                self._toggle_listing(name)
                touched.add(layout.LISTING_SHARD)
        self._changed(touched)

    async def edition(self, number: int) -> Edition:
        """The shard as it is now, or later."""
        if number == layout.LISTING_SHARD:
            self._listing = self._listing or Edition(resources.shard(number, self._openai_names), frozenset())
            return self._listing
        shard, asked = self._shards[number], set[str]()
        while shard.edition is None:
            unwritten = shard.unwritten()
            if hosts := {host for route in unwritten.values() for host in lines.hosts_of(route)} - asked:
                asked |= hosts
                await self._hosts.learn(hosts)  # The shard may change meanwhile.
                continue
            shard.lines.update((name, lines.write(name, route, self._hosts)) for name, route in unwritten.items())
            written = shard.lines.values()
            shard.hosts = {host for line in written for host in line.hosts}
            shard.edition = Edition(
                resources.shard(number, sorted(line.text for line in written)),
                frozenset(address for line in written for address in line.addresses),
            )
        return shard.edition

    async def line(self, name: str, route: Route) -> lines.Line:
        await self._hosts.learn(lines.hosts_of(route))
        return lines.write(name, route, self._hosts)

    def refresh_hosts(self) -> None:
        self._hosts.refresh(set[str]().union(*(shard.hosts for shard in self._shards)))

    def _toggle_listing(self, name: str) -> None:
        if name in self._openai_names:
            self._openai_names.remove(name)
        else:
            self._openai_names.add(name)
        self._listing = None

    def _forget_lines(self) -> None:
        for shard in self._shards:
            shard.lines, shard.edition = {}, None
        self._changed(range(layout.SHARDS))


def _takes_openai(route: Route | None) -> bool:
    return route is not None and (route.speaks_openai or any(target.speaks_openai for target in route.targets))
