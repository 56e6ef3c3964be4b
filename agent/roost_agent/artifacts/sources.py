"""Where artifacts come from."""

import contextlib
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from roost_agent.artifacts import local
from roost_agent.artifacts.destination import Destination
from roost_agent.artifacts.offers import Offer
from roost_agent.artifacts.secrets import Remote
from roost_common.errors import RoostError

_Look = AbstractContextManager[Offer]

# What S3, Google Cloud Storage and Hugging Face say of an object, which changes whenever its bytes do.
_MARKS = ("ETag", "generation", "blob_id")


def look(uri: str, remote: Remote | None = None) -> _Look:
    if remote:
        address = remote.address(uri)
        return nullcontext(_tree(_filesystem(remote.protocol, **remote.options), address))
    if uri.startswith("/"):
        return nullcontext(local.offer(Path(uri)))
    scheme, separator, _ = uri.partition("://")
    if not separator or scheme not in _SOURCES:
        raise RoostError(f"write an absolute path, or a URI that starts with {', '.join(f'{s}://' for s in _SOURCES)}")
    try:
        return _SOURCES[scheme](uri)
    except ImportError:
        raise RoostError(f"{scheme}:// needs Roost's `agent` and `cloud` extras where the agent runs") from None


def _file(uri: str) -> _Look:
    parts = urlsplit(uri)
    if parts.netloc not in ("", "localhost"):
        raise RoostError("write file:///PATH, with three slashes")
    return nullcontext(local.offer(Path(unquote(parts.path))))


def _web(uri: str) -> _Look:
    from roost_agent.artifacts import web

    return web.offer(uri)


def _s3(uri: str) -> _Look:
    from botocore.exceptions import NoCredentialsError  # type: ignore[import-untyped]

    with contextlib.suppress(NoCredentialsError):
        return nullcontext(_tree(_filesystem("s3"), uri))
    return nullcontext(_tree(_filesystem("s3", anon=True), uri))


def _gs(uri: str) -> _Look:
    return nullcontext(_tree(_filesystem("gs"), uri))  # It goes on anonymously if it finds no credentials.


def _hf(uri: str) -> _Look:
    return nullcontext(_tree(_filesystem("hf"), uri))


def _filesystem(protocol: str, **options: Any) -> Any:
    import fsspec

    # gcsfs's experimental driver first asks a second service about the bucket, which a reader may not be allowed.
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    filesystem = fsspec.filesystem(protocol, **options)
    filesystem.invalidate_cache()  # The connection is worth keeping between fetches. What it has listed is not.
    return filesystem


def _tree(filesystem: Any, uri: str) -> Offer:
    top = filesystem.info(uri)
    root = top["name"].rstrip("/")
    is_file = top["type"] == "file" and not uri.endswith("/")
    entries = {root: top} if is_file else _objects_under(filesystem, root)

    def download(destination: Destination) -> Path | None:
        destination.reserve(sum(entry["size"] for entry in entries.values()))
        if is_file:
            return _get(filesystem, root, PurePosixPath(root).name, destination)
        for path in entries:
            _get(filesystem, path, path.removeprefix(f"{root}/"), destination)
        return None

    marks = {path: [entry[mark] for mark in _MARKS if entry.get(mark)] for path, entry in entries.items()}
    description = [(path, entry["size"], marks[path], entry.get("LastModified")) for path, entry in entries.items()]
    return Offer(str(description), download, telling=all(marks.values()))


def _objects_under(filesystem: Any, root: str) -> dict[str, Any]:
    # Some tools mark a folder with an empty object of its name.
    return {
        path: entry
        for path, entry in sorted(filesystem.find(root, detail=True).items())
        if entry["type"] == "file" and path.startswith(f"{root}/") and not path.endswith("/")
    }


def _get(filesystem: Any, remote: str, name: str, destination: Destination) -> Path:
    from fsspec.callbacks import Callback

    path = destination.path(name)
    filesystem.get_file(remote, str(path), callback=Callback(hooks={"news": lambda *_, **__: destination.progress()}))
    return path


_SOURCES: dict[str, Callable[[str], _Look]] = {
    "file": _file,
    "s3": _s3,
    "gs": _gs,
    "hf": _hf,
    "https": _web,
    "http": _web,
}
