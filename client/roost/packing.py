"""A file or folder as a tar that depends on the files' names and bytes alone: on no time, owner, mode or order."""

import hashlib
import os
import re
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from roost.errors import InvalidRequest
from roost.references import UPLOAD_SCHEME
from roost_common import limits
from roost_common.words import size

# What tools leave beside the files, and which differs from one machine to the next. `.env` holds secrets.
LEFT_OUT = frozenset(["__pycache__", ".git", ".DS_Store", ".env"])
PIECE_BYTES = 2**20
_FOLDER_ENTRY = "model"  # Not the folder's own name, which may be that of a checkout.
_END = bytes(2 * tarfile.BLOCKSIZE)


class PackingError(InvalidRequest):
    """The message goes after the name of the field that gave the path."""


class _File(NamedTuple):
    path: str
    header: bytes
    size: int
    stamp: tuple[int, ...]


class Package:
    """It is read once for its digest, and again only to be sent, so no copy is kept on disk or in memory."""

    def __init__(self, root: Path) -> None:
        self.root = root
        with _readable():
            # It becomes part of a URI. Its suffix must stay, since that tells servers the format.
            self.entry = _FOLDER_ENTRY if root.is_dir() else re.sub(r"[^\w.-]", "_", root.name, flags=re.ASCII)
            self._files = self._list()
        if not self._files:
            raise PackingError(f"leads to {root}, a folder with no files in it")
        self.size = sum(map(_packed_size, self._files)) + len(_END)
        hasher = hashlib.sha256()
        for piece in self.pieces():
            hasher.update(piece)
        self.digest = hasher.hexdigest()

    @property
    def uri(self) -> str:
        return f"{UPLOAD_SCHEME}{self.digest}/{self.entry}"

    def pieces(self) -> Iterator[bytes]:
        """The tar. If any file has changed since the first look, it raises before the last piece."""
        pending = bytearray()
        with _readable():
            for file in self._files:
                for part in _packed(file):
                    if len(pending) + len(part) > PIECE_BYTES:
                        yield bytes(pending)
                        pending.clear()
                    pending += part
            if different := set(self._list()) ^ set(self._files):
                raise _changed(min(different).path)
        yield bytes(pending + _END)

    def _list(self) -> list[_File]:
        files, total = [], len(_END)
        for path, name, status in _walk(str(self.root), self.entry, self.root.resolve(), ()):
            files.append(_File(path, _header(name, status.st_size), status.st_size, _stamp(status)))
            if (total := total + _packed_size(files[-1])) > limits.UPLOAD_BYTES:
                raise PackingError(
                    f"leads to {self.root}, which is past the limit of {size(limits.UPLOAD_BYTES)} for an upload: "
                    "put it in a bucket, or give an absolute path on the agents' disks"
                )
        return files


def _walk(path: str, name: str, home: Path, above: tuple[Path, ...]) -> Iterator[tuple[str, str, os.stat_result]]:
    """The files, in order of name. A link within `home` stands for what it leads to."""
    status = os.stat(path)  # noqa: PTH116 (for many small files, Path doubles the time)
    if stat.S_ISREG(status.st_mode):
        yield path, name, status
        return
    if not stat.S_ISDIR(status.st_mode):
        raise PackingError(f"holds {path}, which is neither a file nor a folder")
    if (folder := Path(path).resolve()) in above:
        raise PackingError(f"holds the link {path}, which leads to a folder that it is in")
    with os.scandir(path) as listing:
        entries = sorted((each for each in listing if each.name not in LEFT_OUT), key=lambda each: each.name)
    for entry in entries:
        if entry.is_symlink() and not (target := Path(os.path.realpath(entry))).is_relative_to(home):
            raise PackingError(f"holds the link {entry.path}, which leads outside the artifact, to {target}")
        yield from _walk(entry.path, f"{name}/{entry.name}", home, (*above, folder))


def _header(name: str, length: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size = length
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _padding(file: _File) -> int:
    return -file.size % tarfile.BLOCKSIZE


def _packed_size(file: _File) -> int:
    return len(file.header) + file.size + _padding(file)


def _packed(file: _File) -> Iterator[bytes]:
    yield file.header
    with Path(file.path).open("rb", buffering=0) as stream:
        left = file.size
        while left:
            if not (data := stream.read(min(left, PIECE_BYTES))):
                raise _changed(file.path)
            left -= len(data)
            yield data
    yield bytes(_padding(file))


def _changed(path: str) -> PackingError:
    return PackingError(f"holds {path}, which changed while it was being packed: apply again once it is written")


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise PackingError(f"needs {error.filename}, which does not exist") from None
    except OSError as error:
        raise PackingError(f"needs {error.filename}, which cannot be read: {error.strerror}") from None
