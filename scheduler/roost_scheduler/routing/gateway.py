"""Keeps one gateway up to date, at its own pace."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable

from roost_common.addresses import HostPort
from roost_scheduler.core.routes import Address, GatewayAcked, GatewayEvent, TrafficSeen
from roost_scheduler.routing import layout, resources
from roost_scheduler.routing.discovery import Discovery
from roost_scheduler.routing.signal import Signal
from roost_scheduler.routing.table import Table
from roost_scheduler.routing.threads import Threads

REPORT_SECONDS = 1.0
# How often a gateway is asked about its requests while an unload waits for them.
WATCH_SECONDS = 0.02
# A replica stays in the clusters this long after its last route, for requests that may still be retried on it.
LINGER_SECONDS = 60.0
# So that neither the scheduler's loop nor Envoy's is held for long by a large table.
SHARDS_PER_RESPONSE = 16


class Gateway:
    """However far behind the gateway is, all that is kept for it is the set of shards that it has yet to get."""

    def __init__(
        self,
        name: str,
        discovery: Discovery,
        table: Table,
        tell: Callable[[GatewayEvent], None],
        heard: Callable[[], None],
    ) -> None:
        self.name, self.threads = name, Threads()
        self.revision = -1  # What every thread routes by.
        self.held: frozenset[str] = frozenset()  # The copies in use, as of that revision or later.
        self._discovery, self._table, self._tell, self._heard = discovery, table, tell, heard
        self._stale = set(range(layout.ALL_SHARDS))
        self._watched = False
        self._work, self._progress = Signal(), Signal()
        self._in_shard: dict[int, frozenset[Address]] = {}
        self._last_used: dict[Address, float] = {}  # The members of the clusters.
        self._reachable: frozenset[Address] = frozenset()  # Those that every thread knows.
        self._inherited: dict[str, set[HostPort]] = {}
        self._started = time.monotonic()

    def changed(self, shards: Iterable[int]) -> None:
        self._stale.update(shards)
        self._work.notify()

    def watch(self) -> None:
        """Brings the next roll call forward."""
        self._watched = True
        self._work.notify()

    async def reaches(self, addresses: Iterable[Address]) -> None:
        await self._progress.until(lambda: self._reachable.issuperset(addresses))

    async def run(self, trusted_from: float) -> None:
        await self._set_up(trusted_from)
        report_at = time.monotonic() + REPORT_SECONDS
        while True:
            must_report, responses = time.monotonic() >= report_at, self._discovery.responses
            if must_report:
                await self._tidy_up()
            revision = await self._send_changes()
            has_changed = self._discovery.responses != responses or self.revision < 0
            if has_changed or must_report or self._watched:
                await self._call_roll(has_changed)
            if revision != self.revision:
                self.revision = revision
                self._tell(GatewayAcked(self.name, revision))
            if must_report:
                self._tell(TrafficSeen(self.name, self.threads.take_traffic()))
                report_at = time.monotonic() + REPORT_SECONDS
            self._heard()
            await self._rest(report_at - time.monotonic())

    async def _set_up(self, trusted_from: float) -> None:
        """Follows the order in which a new Envoy asks. It takes no request until it has every shard."""
        clusters = layout.REST_CLUSTER, layout.GRPC_CLUSTER
        await self._discovery.subscribed(resources.ENDPOINTS, clusters)
        # An Envoy that reconnects still routes to these, until it has the new shards.
        self._inherited = {
            cluster: resources.members_in(self._discovery.version(resources.ENDPOINTS, cluster)) for cluster in clusters
        }
        if any(self._inherited.values()):  # Its table may be better than ours, until the agents are back.
            await asyncio.sleep(max(trusted_from - time.monotonic(), 0))
        await self._send_clusters()
        await self._discovery.subscribed(resources.SCOPES)
        await self._discovery.send(resources.SCOPES, resources.scopes())
        await self._discovery.subscribed(resources.ROUTES, map(str, range(layout.ALL_SHARDS)))

    async def _send_changes(self) -> int:
        revision, stale, self._stale = self._table.revision, list(self._stale), set()
        for start in range(0, len(stale), SHARDS_PER_RESPONSE):
            editions = {number: await self._table.edition(number) for number in stale[start:][:SHARDS_PER_RESPONSE]}
            members, now = len(self._last_used), time.monotonic()
            for number, edition in editions.items():
                self._last_used.update(dict.fromkeys(edition.addresses.union(self._in_shard.get(number, ())), now))
                self._in_shard[number] = edition.addresses
            if len(self._last_used) > members:
                await self._send_clusters()
            await self._discovery.send(resources.ROUTES, (edition.resource for edition in editions.values()))
            await asyncio.sleep(0)
        return revision

    async def _send_clusters(self) -> None:
        members = {
            layout.REST_CLUSTER: {HostPort(address.host, address.http_port) for address in self._last_used},
            layout.GRPC_CLUSTER: {HostPort(address.host, address.grpc_port) for address in self._last_used},
        }
        await self._discovery.send(
            resources.ENDPOINTS,
            (resources.endpoints(name, known.union(self._inherited.get(name, ()))) for name, known in members.items()),
        )

    async def _call_roll(self, after_change: bool) -> None:
        self._watched = False
        await self._discovery.accepted()
        if after_change:
            await self.threads.call_roll()
        await self.threads.call_roll()
        self.held, self._reachable = self.threads.held(), frozenset(self._last_used)
        self._progress.notify()

    async def _tidy_up(self) -> None:
        self._table.refresh_hosts()
        now = time.monotonic()
        self._last_used.update(dict.fromkeys(frozenset[Address]().union(*self._in_shard.values()), now))
        kept = {address: used for address, used in self._last_used.items() if now - used <= LINGER_SECONDS}
        disinherit = bool(self._inherited) and self.revision >= 0 and now - self._started > LINGER_SECONDS
        if disinherit:
            self._inherited = {}
        if disinherit or len(kept) < len(self._last_used):
            self._last_used, self._reachable = kept, self._reachable.intersection(kept)
            await self._send_clusters()

    async def _rest(self, seconds: float) -> None:
        def behind() -> bool:
            return bool(self._stale) or self.revision != self._table.revision

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds) as limit:
                await self._work.until(lambda: behind() or self._watched)
                limit.reschedule(asyncio.get_running_loop().time() + WATCH_SECONDS)
                await self._work.until(behind)
