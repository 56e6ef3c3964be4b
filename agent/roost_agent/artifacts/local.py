"""Artifacts on the agent's own disk. A link inside one is fetched as what it leads to, as in an upload."""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from roost_agent.artifacts.destination import Destination
from roost_agent.artifacts.offers import Offer
from roost_common.errors import RoostError

_FINE_TICK_SECONDS = 0.05
_COARSE_TICK_SECONDS = 2  # Of a file system that keeps whole seconds.


def offer(source: Path) -> Offer:
    root = source.resolve(strict=True)
    is_folder = root.is_dir()
    paths = dict(_files(root, "", (root,))) if is_folder else {source.name: root}
    facts = {name: _plain_file(path) for name, path in sorted(paths.items())}

    def download(destination: Destination) -> Path | None:
        if destination.folder.resolve().is_relative_to(root):
            raise RoostError("it holds the agent's own folder")
        destination.reserve(sum(file.st_size for file in facts.values()))
        written = [destination.write(name, path.open("rb")) for name, path in paths.items()]
        return None if is_folder else written[0]

    # A copying tool can put the modification time back. Nothing can put back the change time.
    description = [
        (name, file.st_size, file.st_mtime_ns, file.st_ctime_ns, file.st_ino) for name, file in facts.items()
    ]
    changed = max((file.st_ctime for file in facts.values()), default=0)
    tick = _FINE_TICK_SECONDS if changed % 1 else _COARSE_TICK_SECONDS
    return Offer(description, download, unsettled=tick if time.time() - changed < tick else 0)


def _files(folder: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
    for entry in folder.iterdir():
        name = prefix + entry.name
        path = _target(entry, name, ancestors) if entry.is_symlink() else entry
        if not path.is_dir():
            yield name, path
        elif entry.name != "__pycache__":
            yield from _files(path, f"{name}/", (*ancestors, path))


def _target(link: Path, name: str, ancestors: tuple[Path, ...]) -> Path:
    target = Path(os.path.realpath(link))
    if not target.is_relative_to(ancestors[0]):
        raise RoostError(f"the link {name} leads outside the artifact")
    if target in ancestors:
        raise RoostError(f"the link {name} leads to a folder that holds it")
    if not target.exists():
        raise RoostError(f"the link {name} leads to nothing")
    return target


def _plain_file(path: Path) -> os.stat_result:
    if not stat.S_ISREG((facts := path.stat()).st_mode):
        raise RoostError(f"{path} is neither a file nor a folder")
    return facts
