"""The ways to bring an artifact into a folder. They run in the fetching process.

Each ends by writing the folder's inventory, so a folder without one got nothing.
"""

import hashlib
import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from roost_agent.artifacts import archives, secrets, sources
from roost_agent.artifacts.destination import Destination
from roost_agent.artifacts.inventory import ARTIFACT, Inventory, unbundle
from roost_agent.artifacts.offers import Offer
from roost_common.errors import RoostError

_LOOKS = 6

_Progress = Callable[[], None]
_Look = Callable[[], AbstractContextManager[Offer]]


def fetch(folder: Path, progress: _Progress, uri: str, unless_stamp: str = "", secret: str = "") -> None:
    with secrets.opened(secret) as remote:
        _fetch(folder, progress, uri, lambda: sources.look(uri, remote), unless_stamp)


def _fetch(folder: Path, progress: _Progress, uri: str, look: _Look, unless_stamp: str) -> None:
    """A download counts only if the source is the same after it as before."""
    waited_on: object = None
    for _ in range(_LOOKS):
        with look() as offer:
            stamp = hashlib.sha256(repr((uri, offer.description)).encode()).hexdigest() if offer.telling else ""
            if stamp and stamp == unless_stamp:
                return
            if offer.unsettled and offer.description != waited_on:
                waited_on = offer.description
                time.sleep(offer.unsettled)
            elif _download_whole(look, offer, Destination(folder / ARTIFACT, progress)):
                Inventory.take(folder, stamp, progress).write(folder)
                return
            else:
                shutil.rmtree(folder / ARTIFACT)
    raise RoostError("it keeps changing: something is still writing it")


def copy(folder: Path, progress: _Progress, original: str) -> None:
    """From another folder of this agent's."""
    if (inventory := Inventory.read(Path(original))) is None:
        raise FileNotFoundError
    destination = Destination(folder / ARTIFACT, progress)
    destination.reserve(sum(size for _, size in inventory.files))
    for name, _ in inventory.files:
        destination.write(name, (Path(original) / ARTIFACT / name).open("rb"))
    Inventory.take(folder, "", progress).write(folder)


def open_bundle(folder: Path, progress: _Progress, bundle: str) -> None:
    with Path(bundle).open("rb") as file:
        unbundle(file, Destination(folder / ARTIFACT, progress))
    Inventory.take(folder, "", progress).write(folder)


def open_upload(folder: Path, progress: _Progress, tar: str, entry: str) -> None:
    archives.unpack_entry(Path(tar), entry, Destination(folder / ARTIFACT, progress))
    Inventory.take(folder, "", progress).write(folder)


def _download_whole(look: _Look, offer: Offer, destination: Destination) -> bool:
    try:
        single_file = offer.download(destination)
    except FileNotFoundError:
        if _is_unchanged(look, offer):
            raise
        return False
    if not (offer.indivisible or _is_unchanged(look, offer)):
        return False
    if single_file:
        archives.unpack_if_archive(single_file, destination)
    return True


def _is_unchanged(look: _Look, earlier: Offer) -> bool:
    with look() as offer:
        return offer.description == earlier.description


ERRANDS: dict[str, Callable[..., None]] = {
    errand.__name__: errand for errand in (fetch, copy, open_bundle, open_upload)
}
