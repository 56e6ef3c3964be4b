"""The folder that an agent shares with its server.

    models/NAME_VERSION/.assignment    what the scheduler asked for; a copy is whole only while this is there
    models/NAME_VERSION/.artifact/     the fetched files
    models/.staging.NAME_VERSION/      a copy being written, which one rename publishes
    models/.cache/NAME_VERSION/        a whole copy that was unloaded, and may be wanted again

Servers skip names that start with a dot. What else the folder holds is not the agent's, and is left alone.
"""

import contextlib
import shutil
from pathlib import Path

from google.protobuf.message import DecodeError

from roost_agent import wire
from roost_agent.artifacts.cache import Cache
from roost_agent.reconciler import CopyId
from roost_common import limits
from roost_common.errors import RoostError
from roost_proto import link_pb2

ARTIFACT = ".artifact"
_RECORD = ".assignment"
_STAGING = ".staging."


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
        self.cache = Cache(root / ".cache", cache_size)

    def folder(self, copy: CopyId) -> Path:
        if problem := limits.name_problem(copy.name):
            raise RoostError(f"the model's name {problem}")
        return self._root / str(copy)

    def staging_folder(self, copy: CopyId) -> Path:
        return self._root / f"{_STAGING}{self.folder(copy).name}"

    def holds(self, copy: CopyId) -> bool:
        return (self.folder(copy) / _RECORD).exists()

    def was_published(self, copy: CopyId) -> bool:
        return (self.folder(copy) / ARTIFACT).exists() or self.holds(copy)

    def publish(self, assignment: wire.Assignment) -> None:
        staging = self.staging_folder(assignment.copy)
        record = staging / _RECORD
        record.unlink(missing_ok=True)  # To overwrite it would make ext4 flush it.
        record.touch(mode=0o600)  # The URI may be signed.
        record.write_bytes(wire.assignment_message(assignment).SerializeToString())
        staging.rename(self.folder(assignment.copy))

    async def shelve(self, copy: CopyId) -> bool:
        """Moves a whole copy to the cache. Says whether it did."""
        return self.holds(copy) and await self.cache.put(str(copy), self.folder(copy))

    def revive(self, assignment: wire.Assignment) -> bool:
        """Publishes the copy from the cache, if that has it as it is now asked for."""
        copy = assignment.copy
        folder = self.cache.path(str(copy))
        earlier = _read_record(folder, copy) if folder else None
        if earlier is None or earlier.model.modelSpec != assignment.model.modelSpec:
            self.cache.discard(str(copy))
            return False
        self.cache.take(str(copy), self.staging_folder(copy))
        self.publish(assignment)
        return True

    def cached(self) -> list[CopyId]:
        return [copy for key in self.cache if (copy := copy_named(key))]

    def remove(self, copy: CopyId) -> None:
        """Needs no free space, and leaves a folder that is plainly not whole if it is interrupted."""
        _remove_tree(self.staging_folder(copy))
        if self.was_published(copy):
            folder = self.folder(copy)
            (folder / _RECORD).unlink(missing_ok=True)
            for entry in folder.iterdir():
                if not entry.is_dir():
                    entry.unlink()
            _remove_tree(folder)

    def take_stock(self) -> tuple[list[wire.Assignment], list[CopyId]]:
        """Removes what was being written, and gives the copies that are whole and those that are not."""
        whole, damaged = [], []
        for entry in sorted(self._root.iterdir()):
            if entry.name.startswith(_STAGING):
                shutil.rmtree(entry, ignore_errors=True)
            elif (copy := copy_named(entry.name)) and self.was_published(copy):
                if assignment := _read_record(entry, copy):
                    whole.append(assignment)
                else:
                    damaged.append(copy)
        return whole, damaged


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
