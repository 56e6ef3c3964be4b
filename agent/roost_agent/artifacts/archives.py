"""Unpacks an artifact that is one archive. Only plain files are ever made, so no link can lead a write astray."""

import shutil
import tarfile
import zipfile
from pathlib import Path

from roost_agent.artifacts.destination import Destination
from roost_common.errors import RoostError


def unpack_if_archive(file: Path, destination: Destination) -> None:
    unpack = next((unpack for suffix, unpack in _FORMATS.items() if file.name.lower().endswith(suffix)), None)
    if unpack:
        archive = file.rename(destination.folder.with_name("archive"))
        unpack(archive, destination)
        archive.unlink()
        _unwrap(destination.folder)


def unpack_entry(tar: Path, entry: str, destination: Destination) -> None:
    """Takes one file or folder from the top of an upload."""
    with tarfile.open(tar, "r:") as packed:
        members = [member for member in packed if member.name.partition("/")[0] == entry]
        if not members:
            raise RoostError(f"the upload has nothing called {entry!r}")
        for member in members:
            if not member.isdir():
                _extract(packed, member, member.name.removeprefix(f"{entry}/"), destination)
    if members[0].name == entry and members[0].isfile():
        unpack_if_archive(destination.folder / entry, destination)


def _unpack_zip(archive: Path, destination: Destination) -> None:
    with zipfile.ZipFile(archive) as packed:
        members = [item for item in packed.infolist() if not item.is_dir() and "__MACOSX/" not in item.filename]
        destination.reserve(sum(member.file_size for member in members))
        for member in members:
            destination.write(member.filename, packed.open(member))


def _unpack_tar(archive: Path, destination: Destination) -> None:
    with tarfile.open(archive) as packed:
        for member in packed:
            if not member.isdir():
                _extract(packed, member, member.name, destination)


def _extract(packed: tarfile.TarFile, member: tarfile.TarInfo, name: str, destination: Destination) -> None:
    try:
        content = packed.extractfile(member)  # For a link, that of the member that it names.
    except (KeyError, RecursionError):
        content = None
    if content is None:
        raise RoostError(f"{member.name!r} is neither a file nor a link to a file in the archive")
    destination.reserve(member.size)
    destination.write(name, content)


def _unwrap(folder: Path) -> None:
    """People pack a model's folder as often as its contents. A numbered folder is a version, and stays."""
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith("._")]
    if len(entries) == 1 and entries[0].is_dir() and not entries[0].name.isdecimal():
        inner = entries[0].rename(folder.with_name("unwrapped"))
        shutil.rmtree(folder)
        inner.rename(folder)


_FORMATS = {".zip": _unpack_zip, ".tar.gz": _unpack_tar, ".tgz": _unpack_tar, ".tar": _unpack_tar}
