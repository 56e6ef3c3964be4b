"""Where artifacts come from. A source gives the path that it wrote if the artifact is a single file."""

import os
import string
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from roost_agent.artifacts.destination import Destination
from roost_common.errors import RoostError


def download(uri: str, destination: Destination) -> Path | None:
    if uri.startswith("/"):
        return _local(Path(uri), destination)
    scheme, separator, _ = uri.partition("://")
    if not separator or scheme not in _SOURCES:
        raise RoostError(f"write an absolute path, or a URI that starts with {', '.join(f'{s}://' for s in _SOURCES)}")
    try:
        return _SOURCES[scheme](uri, destination)
    except ImportError:
        raise RoostError(f"{scheme}:// needs Roost's `agent` and `cloud` extras where the agent runs") from None


def _file(uri: str, destination: Destination) -> Path | None:
    parts = urlsplit(uri)
    if parts.netloc not in ("", "localhost"):
        raise RoostError("write file:///PATH, with three slashes")
    return _local(Path(unquote(parts.path)), destination)


def _local(source: Path, destination: Destination) -> Path | None:
    root = source.resolve(strict=True)
    if not root.is_dir():
        destination.reserve(_plain_file_size(root))
        return destination.write(source.name, root.open("rb"))
    if destination.folder.resolve().is_relative_to(root):
        raise RoostError("it holds the agent's own folder")
    files, links = _local_entries(root)
    destination.reserve(sum(map(_plain_file_size, files)))
    for file in files:
        destination.write(str(file.relative_to(root)), file.open("rb"))
    for link in links:  # Last, so that nothing is written through one.
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(root):
            raise RoostError(f"the link {link.relative_to(root)} leads outside the artifact")
        destination.path(str(link.relative_to(root))).symlink_to(os.path.relpath(target, link.parent))
    return None


def _local_entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files and the links under `folder`."""
    files, links, folders = [], [], [folder]
    while folders:
        for entry in folders.pop().iterdir():
            if entry.is_symlink():
                links.append(entry)
            elif not entry.is_dir():
                files.append(entry)
            elif entry.name != "__pycache__":
                folders.append(entry)
    return files, links


def _plain_file_size(path: Path) -> int:
    if not path.is_file():
        raise RoostError(f"{path} is neither a file nor a folder")
    return path.stat().st_size


def _web(uri: str, destination: Destination) -> Path:
    import aiohttp

    # aiohttp would otherwise rewrite a signed query, and give up on any download after five minutes.
    patience = aiohttp.ClientTimeout(total=None, sock_connect=30)
    web = _filesystem("http", encoded=True, client_kwargs={"timeout": patience, "trust_env": True})
    name = PurePosixPath(unquote(urlsplit(uri).path)).name or "model"
    return _get(web, quote(uri, safe=string.punctuation), name, destination)


def _s3(uri: str, destination: Destination) -> Path | None:
    from botocore.exceptions import NoCredentialsError  # type: ignore[import-untyped]

    try:
        return _tree(_filesystem("s3"), uri, destination)
    except NoCredentialsError:
        return _tree(_filesystem("s3", anon=True), uri, destination)


def _gs(uri: str, destination: Destination) -> Path | None:
    # The experimental driver first asks a second service about the bucket, which a mere reader may not be allowed.
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    return _tree(_filesystem("gs"), uri, destination)  # It goes on anonymously if it finds no credentials.


def _hf(uri: str, destination: Destination) -> Path | None:
    return _tree(_filesystem("hf"), uri, destination)


def _filesystem(protocol: str, **options: Any) -> Any:
    import fsspec

    filesystem = fsspec.filesystem(protocol, **options)
    filesystem.invalidate_cache()  # The connection is worth keeping between fetches. What it has listed is not.
    return filesystem


def _tree(filesystem: Any, uri: str, destination: Destination) -> Path | None:
    top = filesystem.info(uri)
    root = top["name"].rstrip("/")
    if top["type"] == "file" and not uri.endswith("/"):
        return _get(filesystem, root, PurePosixPath(root).name, destination)
    listing = filesystem.find(root, detail=True)
    # Some tools mark a folder with an empty object of its name.
    files = {
        path: entry["size"]
        for path, entry in listing.items()
        if entry["type"] == "file" and path.startswith(f"{root}/") and not path.endswith("/")
    }
    destination.reserve(sum(files.values()))
    for path in files:
        _get(filesystem, path, path.removeprefix(f"{root}/"), destination)
    return None


def _get(filesystem: Any, remote: str, name: str, destination: Destination) -> Path:
    from fsspec.callbacks import Callback

    def on_news(size: int | None, received: int, **_: object) -> None:
        if size and not received:
            destination.reserve(size)
        destination.progress()

    path = destination.path(name)
    filesystem.get_file(remote, str(path), callback=Callback(hooks={"news": on_news}))
    return path


_SOURCES: dict[str, Callable[[str, Destination], Path | None]] = {
    "file": _file,
    "s3": _s3,
    "gs": _gs,
    "hf": _hf,
    "https": _web,
    "http": _web,
}
