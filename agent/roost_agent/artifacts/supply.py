"""Finds the bytes that a copy needs: here, at their source, or with another agent."""

import asyncio
import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from roost_agent.artifacts import secrets
from roost_agent.artifacts.fetcher import DiskFullError, Fetcher
from roost_agent.artifacts.inventory import Inventory
from roost_agent.artifacts.relay import NowhereError, Relay
from roost_agent.artifacts.store import Store
from roost_agent.reconciler import Content
from roost_agent.tasks import Progress
from roost_agent.wire import Assignment
from roost_common.errors import RoostError
from roost_proto.artifacts_pb2 import DownloadRequest
from roost_proto.scheduler_pb2 import ModelSpec

_UPLOAD = "upload://"
_PART_BYTES = 2**20
_LOCAL_TRIES = 4  # A folder can move to the cache, or out of it, while it is read.


class ContentGoneError(RoostError):
    """The source holds other content than was assigned, and no agent has that."""


class Supply:
    def __init__(self, store: Store, fetcher: Fetcher, relay: Relay, secrets_dir: Path | None) -> None:
        self._store = store
        self._fetcher = fetcher
        self._relay = relay
        self._secrets_dir = secrets_dir

    async def stage(self, assignment: Assignment, progress: Progress) -> None:
        """Fills the copy's staging folder with the assigned content or, if there is none, with what its URI holds."""
        folder, wanted = self._store.staging_folder(assignment.copy), assignment.content
        try:
            if wanted is None:
                await self._from_source(assignment.model.modelSpec, folder, progress)
            elif not await self._from_here(assignment.copy.name, wanted, folder, progress):
                await self._from_elsewhere(assignment, wanted, folder, progress)
        except DiskFullError:
            self._store.cache.clear()  # The scheduler will try again, and a wanted copy comes before a spare one.
            raise

    async def inspect(self, name: str, spec: ModelSpec, known: Content | None) -> Content | None:
        """What its URI holds now. New content is kept for the load that will follow."""
        folder = self._store.scratch_folder()
        try:
            await self._from_source(spec, folder, lambda: None, known.stamp if known else "")
            if (found := Inventory.read(folder)) is None:
                return known
            if not _is(known, folder):
                await self._store.keep_finding(name, folder, found.content)
            return found.content
        finally:
            await _clear(folder)

    async def read(self, fingerprint: str, offset: int) -> tuple[bytes, bool] | None:
        """A part of the content's bundle, for another agent, and whether it is the last."""
        for folder in self._holding(fingerprint):
            with contextlib.suppress(OSError):
                if part := await asyncio.to_thread(_read_part, folder, fingerprint, offset):
                    return part
        return None

    async def _from_here(self, name: str, wanted: Content, folder: Path, progress: Progress) -> bool:
        if self._store.take_finding(name, wanted.fingerprint, folder):
            return True
        for original in self._holding(wanted.fingerprint):
            try:
                await self._fetcher.run("copy", folder, progress, str(original))
            except DiskFullError:
                raise
            except RoostError:
                pass  # It has moved, or gone.
            if _is(wanted, folder):
                return True
            await _clear(folder)
        return False

    async def _from_elsewhere(self, assignment: Assignment, wanted: Content, folder: Path, progress: Progress) -> None:
        try:
            await self._from_source(assignment.model.modelSpec, folder, progress)
        except DiskFullError:
            raise
        except RoostError as error:
            trouble, kind = str(error), RoostError
        else:
            if _is(wanted, folder):
                return
            trouble, kind = "its URI holds other content now", ContentGoneError
        await _clear(folder)
        request = DownloadRequest(model=assignment.copy.name, fingerprint=wanted.fingerprint)
        try:
            await self._through_scheduler(request, "open_bundle", folder, progress)
        except NowhereError:
            raise kind(f"{trouble}, and no agent has this version's content") from None
        except DiskFullError:
            raise
        except RoostError as error:
            raise RoostError(f"{trouble}, and this version's content did not come from an agent: {error}") from None
        if not _is(wanted, folder):
            raise RoostError(f"{trouble}, and another agent sent other content than this version's")

    async def _from_source(self, spec: ModelSpec, folder: Path, progress: Progress, unless_stamp: str = "") -> None:
        if not (uri := spec.uri).startswith(_UPLOAD):
            secret = secrets.locate(self._secrets_dir, spec.storageConfig.storageSecretName)
            return await self._fetcher.fetch(uri, folder, progress, unless_stamp, secret)
        digest, _, entry = uri.removeprefix(_UPLOAD).partition("/")
        try:
            await self._through_scheduler(DownloadRequest(upload=digest), "open_upload", folder, progress, entry)
        except NowhereError:
            raise RoostError(
                f"cannot fetch {uri}: the scheduler has no such upload; apply its manifest again"
            ) from None
        except RoostError as error:
            raise type(error)(f"cannot fetch {uri}: {error}") from None

    async def _through_scheduler(
        self, request: DownloadRequest, errand: str, folder: Path, progress: Progress, *arguments: str
    ) -> None:
        folder.mkdir(exist_ok=True)
        parcel = folder / "parcel"
        await self._relay.download(request, parcel, progress)
        await self._fetcher.run(errand, folder, progress, str(parcel), *arguments)
        parcel.unlink()

    def _holding(self, fingerprint: str) -> Iterator[Path]:
        tried: set[Path] = set()
        while len(tried) < _LOCAL_TRIES:
            if (folder := next((each for each in self._store.holding(fingerprint) if each not in tried), None)) is None:
                return
            tried.add(folder)
            yield folder


def _is(content: Content | None, folder: Path) -> bool:
    inventory = Inventory.read(folder)
    return bool(content and inventory and inventory.content.fingerprint == content.fingerprint)


def _read_part(folder: Path, fingerprint: str, offset: int) -> tuple[bytes, bool] | None:
    inventory = Inventory.read(folder)
    if inventory and inventory.content.fingerprint == fingerprint and (offset or inventory.is_intact(folder)):
        return inventory.bundle_part(folder, offset, _PART_BYTES)
    return None


async def _clear(folder: Path) -> None:
    if folder.exists():
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
