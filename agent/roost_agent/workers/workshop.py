"""Carries out the scheduler's orders about workers, and reports what becomes of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from roost_agent.workers.settings import WorkshopSettings
from roost_proto import link_pb2


class Workshop:
    """Entering it recovers the workers that an earlier agent left. Leaving it stops them all."""

    def __init__(self, folder: Path, settings: WorkshopSettings, notify: Callable[[], None]) -> None:
        """`notify` is called when `take_messages` has something."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop_all()

    def fill_hello(self, hello: link_pb2.Hello) -> None:
        """Adds the workshop and its workers, which stand in for all that has not been taken yet."""

    def obey(self, orders: link_pb2.Orders) -> None:
        """Starts, stops and purges workers, and reads their logs."""

    def take_messages(self) -> list[link_pb2.AgentMessage]:
        return []

    def set_connected(self, connected: bool) -> None:
        """The workers' lease is renewed for as long as the agent is connected."""

    async def stop_all(self) -> None:
        """Returns when no worker is left. Those that it stops are reported as lost."""
