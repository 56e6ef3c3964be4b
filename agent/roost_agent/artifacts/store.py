"""The folder that an agent shares with its server.

    models/NAME_VERSION/.assignment    what the scheduler asked for; a copy is whole only while this is there
    models/NAME_VERSION/.artifact/     the fetched files
    models/NAME_VERSION/.inventory     which bytes they are
    models/.staging.NAME_VERSION/      a copy being written, which one rename publishes
    models/.cache/NAME_VERSION/        a whole copy that was unloaded, and may be wanted again
    models/.cache/NAME.found/          new content that an inspection downloaded, for the load that follows

Servers skip names that start with a dot. What else the folder holds is not the agent's, and is left alone.
"""

import asyncio
import contextlib
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError

from roost_agent import wire
from roost_agent.artifacts.cache import Cache
from roost_agent.artifacts.inventory import ARTIFACT, Inventory
from roost_agent.reconciler import Content, CopyId
from roost_common import limits
from roost_common.errors import RoostError
from roost_proto import link_pb2

_RECORD = ".assignment"
_STAGING = ".staging."
_FINDING_SECONDS = 120


def models_folder(work_dir: Path) -> Path:
    folder = work_dir.absolute() / "models"
    try:
        work_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise RoostError(f"cannot use {work_dir} as the work folder: {error.strerror}") from None
    return folder


def copy_named(text: str) -> CopyId | None:
    name, _, version = text.rpartition("_")
    return CopyId(name, int(version)) if version.isdecimal() and not limits.name_problem(name) else None


class Store:
    def __init__(self, root: Path, cache_size: int = 0) -> None:
        self._root = root
        self.cache = Cache(root / ".cache", cache_size, self._forget)
        # Of every whole folder, by its name, which is also its key in the cache.
        self._contents: dict[str, Content] = {}
        self._keys: dict[str, set[str]] = {}  # By fingerprint.
        self._awaiting_room: set[str] = set()
        self._expiries: dict[str, asyncio.TimerHandle] = {}

    def folder(self, copy: CopyId) -> Path:
        if problem := limits.name_problem(copy.name):
            raise RoostError(f"the model's name {problem}")
        return self._root / str(copy)

    def staging_folder(self, copy: CopyId) -> Path:
        return self._root / f"{_STAGING}{self.folder(copy).name}"

    def scratch_folder(self) -> Path:
        return self._root / f"{_STAGING}{uuid.uuid4().hex}"

    def content(self, copy: CopyId) -> Content | None:
        return self._contents.get(str(copy))

    def holding(self, fingerprint: str) -> Iterator[Path]:
        """The folders that have this content, whatever their model."""
        return (self.cache.path(key) or self._root / key for key in self._keys.get(fingerprint, ()))

    def holds(self, copy: CopyId) -> bool:
        return (self.folder(copy) / _RECORD).exists()

    async def is_intact(self, copy: CopyId) -> bool:
        """Files that have lain here may have been changed by their model, or cut short by a loss of power."""
        folder = self.folder(copy)
        try:
            inventory = Inventory.read(folder)
            return inventory is not None and await asyncio.to_thread(inventory.is_intact, folder)
        except OSError:
            return False

    def was_published(self, copy: CopyId) -> bool:
        return (self.folder(copy) / ARTIFACT).exists() or self.holds(copy)

    def publish(self, assignment: wire.Assignment) -> None:
        staging = self.staging_folder(assignment.copy)
        if (inventory := Inventory.read(staging)) is None:
            raise RoostError(f"{staging} was removed while it was written")
        record = staging / _RECORD
        record.unlink(missing_ok=True)  # To overwrite it would make ext4 flush it.
        record.touch(mode=0o600)  # The URI may be signed.
        record.write_bytes(wire.assignment_message(assignment).SerializeToString())
        staging.rename(self.folder(assignment.copy))
        self._remember(str(assignment.copy), inventory.content)

    async def shelve(self, copy: CopyId) -> bool:
        """Moves a whole copy to the cache. Says whether it did."""
        return self.holds(copy) and await self.cache.put(str(copy), self.folder(copy))

    def await_room(self, copy: CopyId) -> None:
        """The copy was fetched only to be sized, so its next assignment can have it without naming its content."""
        self._awaiting_room.add(str(copy))

    def revive(self, assignment: wire.Assignment) -> bool:
        """Publishes the copy from the cache, if that has it with the spec and the content that are asked for."""
        copy, wanted = assignment.copy, assignment.content
        folder, content = self.cache.path(str(copy)), self.content(copy)
        if wanted:
            is_right = content is not None and content.fingerprint == wanted.fingerprint
        else:
            is_right = assignment.sized and str(copy) in self._awaiting_room
        earlier = _read_record(folder, copy) if folder and is_right else None
        if earlier is None or earlier.model.modelSpec != assignment.model.modelSpec:
            self.cache.discard(str(copy))
            return False
        self.cache.take(str(copy), self.staging_folder(copy))
        self.publish(assignment)
        return True

    async def keep_finding(self, name: str, folder: Path, content: Content) -> None:
        """The scheduler does not know of it, so it takes no other entry's place, and goes by itself."""
        key = _finding_key(name)
        if not limits.name_problem(name) and await self.cache.put(key, folder, displace=False):
            self._remember(key, content)
            self._expiries[key] = asyncio.get_running_loop().call_later(_FINDING_SECONDS, self.cache.discard, key)

    def take_finding(self, name: str, fingerprint: str, destination: Path) -> bool:
        if (key := _finding_key(name)) not in self._keys.get(fingerprint, ()):
            return False
        self._forget(key)
        self.cache.take(key, destination)
        return True

    def drop_finding(self, name: str) -> None:
        self.cache.discard(_finding_key(name))

    def cached(self) -> list[CopyId]:
        return [copy for key in self.cache if (copy := copy_named(key))]

    async def remove(self, copy: CopyId) -> None:
        if not self.cache.path(str(copy)):
            self._forget(str(copy))
        await asyncio.to_thread(self._remove, copy)

    async def take_stock(self) -> tuple[list[wire.Assignment], list[CopyId]]:
        """Removes what was being written, and gives the copies that are whole and those that are not."""
        whole, damaged = await asyncio.to_thread(self._survey)
        await self.cache.take_stock()
        held = {str(assignment.copy) for assignment in whole}
        for key in list(self.cache):
            if key in held or not copy_named(key):
                self.cache.discard(key)
        for key in (*held, *self.cache):
            if inventory := Inventory.read(self.cache.path(key) or self._root / key):
                self._remember(key, inventory.content)
        return whole, damaged

    def _remember(self, key: str, content: Content) -> None:
        self._forget(key)
        self._contents[key] = content
        self._keys.setdefault(content.fingerprint, set()).add(key)

    def _forget(self, key: str) -> None:
        self._awaiting_room.discard(key)
        if expiry := self._expiries.pop(key, None):
            expiry.cancel()
        if content := self._contents.pop(key, None):
            self._keys[content.fingerprint].remove(key)
            if not self._keys[content.fingerprint]:
                del self._keys[content.fingerprint]

    def _remove(self, copy: CopyId) -> None:
        """Needs no free space, and leaves a folder that is plainly not whole if it is interrupted."""
        _remove_tree(self.staging_folder(copy))
        if self.was_published(copy):
            folder = self.folder(copy)
            (folder / _RECORD).unlink(missing_ok=True)
            for entry in folder.iterdir():
                if not entry.is_dir():
                    entry.unlink()
            _remove_tree(folder)

    def _survey(self) -> tuple[list[wire.Assignment], list[CopyId]]:
        whole, damaged = [], []
        for entry in sorted(self._root.iterdir()):
            if entry.name.startswith(_STAGING):
                shutil.rmtree(entry, ignore_errors=True)
            elif (copy := copy_named(entry.name)) and self.was_published(copy):
                if (assignment := _read_record(entry, copy)) and Inventory.read(entry):
                    whole.append(assignment)
                else:
                    damaged.append(copy)
        return whole, damaged


def _finding_key(name: str) -> str:
    return f"{name}.found"


def _read_record(folder: Path, copy: CopyId) -> wire.Assignment | None:
    try:
        message = link_pb2.Assignment.FromString((folder / _RECORD).read_bytes())
    except (OSError, DecodeError):
        return None
    assignment = wire.read_assignment(message)
    return assignment if assignment.copy == copy and (folder / ARTIFACT).is_dir() else None


def _remove_tree(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)
