"""What the agent asks of a backend, and what a backend asks of one kind of inference server."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from roost_agent.artifacts.inventory import ARTIFACT
from roost_agent.journal import Journal
from roost_agent.reconciler import Content, CopyId, Death, Diagnosis, Residence
from roost_agent.tasks import Progress
from roost_agent.wire import Assignment
from roost_common.errors import RoostError
from roost_proto.scheduler_pb2 import ModelSpec


class Endpoint(NamedTuple):
    host: str
    http_port: int
    grpc_port: int


class NeedsRoomError(Exception):
    """The artifact looks larger than the memory booked for it."""

    def __init__(self, estimate: int) -> None:
        self.estimate = estimate


class LoadError(RoostError):
    def __init__(self, reason: str, diagnosis: Diagnosis) -> None:
        super().__init__(reason)
        self.diagnosis = diagnosis


class Backend(Protocol):
    """Holds copies. A load or an unload that fails raises RoostError with the reason."""

    journal: Journal

    @property
    def capabilities(self) -> tuple[str, ...]: ...

    @property
    def endpoint(self) -> Endpoint | None: ...

    async def run(self, on_death: Callable[[Death], None]) -> None:
        """Keeps the server going until cancelled."""

    async def available(self) -> None:
        """Returns once there is a server to load into."""

    async def unavailable(self) -> None:
        """Returns once `endpoint` can no longer be relied on."""

    async def take_stock(self) -> list[tuple[Assignment, Residence | None]]:
        """What an earlier agent left whole, with the residence of each that is still loaded."""

    async def load(self, assignment: Assignment, progress: Progress) -> Residence:
        """Raises NeedsRoomError in place of loading what may not fit."""

    async def unload(self, copy: CopyId, *, cache: bool) -> None:
        """Clears away all there is of a copy, however far its load got. With `cache`, its artifact may stay."""

    def cached(self) -> list[CopyId]:
        """The copies that are not held, but whose artifacts are."""

    def uncache(self, copy: CopyId) -> None: ...

    async def inspect(self, name: str, spec: ModelSpec, known: Content | None) -> Content | None:
        """What a model's URI holds now."""

    async def read_content(self, fingerprint: str, offset: int) -> tuple[bytes, bool] | None:
        """A part of some content, if it is here, for another agent; and whether that is the last part."""


class ServerGoneError(Exception):
    """A call found no server, or the server went away before it answered."""


class Activity(NamedTuple):
    """Which copies a server was working for."""

    running: CopyId | None = None
    busy: frozenset[CopyId] = frozenset()


class Connection(Protocol):
    """Calls to one life of a server process. Each may raise ServerGoneError."""

    async def established(self) -> None:
        """Returns once the server answers."""

    async def broken(self) -> None:
        """Returns once the connection has broken, even if the server is back already."""

    async def ping(self) -> None: ...

    async def casualties(self) -> list[CopyId]:
        """The loaded copies that have died since it was last asked, though the server lives."""
        return []

    async def is_loaded(self, copy: CopyId) -> bool: ...

    async def load(self, copy: CopyId, folder: Path) -> None: ...

    async def measured(self, folder: Path) -> int:
        """The memory that the copy loaded from `folder` takes, or 0 if that is not known."""

    async def finish_replies(self, copy: CopyId) -> None:
        """Returns once an unload would cut no reply short."""
        return

    async def unload(self, copy: CopyId) -> None:
        """Succeeds if the server does not hold the copy."""

    def is_stuck_on(self, copy: CopyId) -> bool:
        """Whether only the server's end will be rid of a copy that it has failed to unload."""
        return False

    async def close(self) -> None: ...


class Driver(Protocol):
    """All that is particular to one kind of inference server. What has a body here suits most."""

    capabilities: tuple[str, ...]

    def command(self, endpoint: Endpoint) -> list[str | Path]:
        """Starts a server that listens at `endpoint`."""

    def environment(self) -> dict[str, str]:
        """Variables for that command."""
        return {}

    def sweep(self) -> None:
        """Removes what a server that was killed leaves outside the work folder."""
        return

    def connect(self, endpoint: Endpoint) -> Connection: ...

    def prepare(self, assignment: Assignment, folder: Path) -> None:
        """Adds what the server needs to a folder that holds a fetched artifact. The folder will move."""

    def content(self, assignment: Assignment, folder: Path) -> Path:
        """The part of a copy's folder that the server will load."""
        return folder / ARTIFACT

    def needs_a_turn(self, folder: Path) -> bool:
        """Whether another load must wait for this one, or spoil its measurement."""
        return False

    def activity(self) -> Activity:
        """What the server is doing, or was doing when it died."""
        return Activity()

    def forget_activity(self) -> None:
        return
