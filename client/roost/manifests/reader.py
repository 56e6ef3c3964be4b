"""Files, folders, streams and dicts into the objects of one apply."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from roost.errors import ManifestError, quoted, suggestion
from roost.kinds import Kind
from roost.manifests import fields, shared, syntax
from roost.manifests.fields import Field, Source
from roost.manifests.formats import FORMATS
from roost.manifests.model import LocalArtifact, local_artifact
from roost.manifests.nodes import Node, Place
from roost.references import namespace_of
from roost_common import limits
from roost_common.words import count, size
from roost_proto import control_pb2

ManifestSource: TypeAlias = str | os.PathLike[str] | IO[bytes] | IO[str] | Mapping[str, Any]

_SUFFIXES = (".yaml", ".yml", ".json")
_LIST_KINDS = frozenset(["List", *(f"{kind}List" for kind in FORMATS)])
_LIST = fields.record(
    {
        **dict.fromkeys(("apiVersion", "kind", "metadata"), fields.bookkeeping),
        "items": fields.list_of(lambda item: item.node),
    }
)
_ENVELOPE = fields.record(
    {
        "apiVersion": lambda field: field,
        "kind": fields.text,
        "metadata": shared.METADATA,
        "spec": lambda field: field,
        "status": fields.bookkeeping,
    },
    required=("kind", "apiVersion", "metadata"),
)


@dataclass(frozen=True, slots=True)
class Manifest:
    kind: Kind
    name: str
    place: Place
    definition: control_pb2.Object
    artifact: LocalArtifact | None
    spec_lines: dict[str, int]  # Where each field of its spec is.

    @property
    def label(self) -> str:
        """Such as `model/iris`."""
        return f"{self.kind}/{self.name}"

    @property
    def namespace(self) -> str:
        return namespace_of(self.definition)


@dataclass(frozen=True, slots=True)
class Manifests:
    objects: list[Manifest]
    warnings: list[str]  # Fields that have no effect, each named once.
    sources: tuple[Path, ...] = ()  # The files and folders that were named.

    def passed_over(self) -> Path | None:
        """A manifest that was not read, because it is in a folder within one of the folders."""
        named = {source.resolve() for source in self.sources}
        for folder in filter(Path.is_dir, self.sources):
            for file in sorted(folder.glob("[!.]*/**/*")):
                is_unread = file.suffix.lower() in _SUFFIXES and not {file.resolve(), file.parent.resolve()} & named
                if is_unread and file.is_file() and _looks_like_a_manifest(file):
                    return file
        return None


def read_manifests(*sources: ManifestSource) -> Manifests:
    """Reads everything or raises ManifestError. A source is a file, a folder, an open stream or a dict."""
    found: dict[str, Manifest] = {}
    warnings: dict[str, list[Place]] = {}
    files = []
    for file, folder, data in (content for source in sources for content in _contents(source)):
        files.append(file)
        source = Source(file, folder, warnings)
        for document in syntax.parse(data, file):
            for node in _unlisted(Field(document, "", source)):
                _add(_read_object(Field(node, "", source)), found)
    if not found:
        raise ManifestError(f"{', '.join(files) or 'no manifest was given'}: nothing to apply")
    paths = tuple(Path(source) for source in sources if isinstance(source, str | os.PathLike))
    return Manifests(list(found.values()), [_warning(remark, places) for remark, places in warnings.items()], paths)


def _looks_like_a_manifest(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            return b"apiVersion" in stream.read(2**16)
    except OSError as error:
        raise ManifestError(f"cannot read {file}: {error.strerror}") from None


def _contents(source: ManifestSource) -> Iterator[tuple[str, Path, bytes]]:
    """The name, the folder and the bytes of each file in `source`."""
    try:
        if isinstance(source, str | os.PathLike):
            folder, files = _folder_and_files(Path(source))
            for path in files:
                with path.open("rb") as stream:
                    yield str(path), folder, _bounded(stream)
        elif isinstance(source, Mapping):
            yield "<dict>", Path.cwd(), _bounded(io.StringIO(json.dumps(source, default=str)))
        else:
            yield str(getattr(source, "name", "<stream>")), Path.cwd(), _bounded(source)
    except OSError as error:
        raise ManifestError(f"cannot read {error.filename or source}: {error.strerror}") from None


def _folder_and_files(path: Path) -> tuple[Path, list[Path]]:
    if not path.is_dir():
        return path.parent.resolve() if path.is_file() else Path.cwd(), [path]  # A pipe has nothing beside it.
    # Not the folders within: they hold the artifacts, whose JSON files are no manifests.
    named = (file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES and not file.name.startswith("."))
    if not (files := sorted((file for file in named if not file.is_dir()), key=str)):
        raise ManifestError(f"{path}: holds no .yaml, .yml or .json file")
    return path.resolve(), files


def _bounded(stream: IO[bytes] | IO[str]) -> bytes:
    data = stream.read(limits.MANIFEST_BYTES + 1)
    return data.encode(errors="surrogatepass") if isinstance(data, str) else data


def _unlisted(field: Field) -> Iterator[Node]:
    """The objects in a document: none, itself, or the items of a list."""
    value = field.node.value
    if isinstance(value, list):
        items = value
    elif isinstance(value, dict) and _is_list(value):
        items = _LIST(field).get("items", [])
    else:
        yield from [field.node] if value is not None else []
        return
    for item in items:
        yield from _unlisted(Field(item, "", field.source))


def _is_list(entries: dict[str, Node]) -> bool:
    if "kind" not in entries:
        return "items" in entries
    return isinstance(kind := entries["kind"].value, str) and kind in _LIST_KINDS


def _read_object(field: Field) -> Manifest:
    # The kind comes first: a Secret is refused for being a Secret, not for its `data`.
    if (kind := fields.entries(field).get("kind")) and kind.value is not None:
        _check_kind(field.child("kind", kind))
    if kind and kind.value == "Job" and (api := field.at("apiVersion")).node.value == "batch/v1":
        raise api.error("is Kubernetes' batch/v1 Job, which Roost does not serve: write a roost/v1 Job or a PyTorchJob")
    envelope = _ENVELOPE(field)
    form = FORMATS[envelope["kind"]]
    if fields.text(envelope["apiVersion"]) != form.API_VERSION:
        raise envelope["apiVersion"].expected(form.API_VERSION)
    spec = envelope.get("spec") or field.child("spec", Node({}, field.node.line))
    definition = form.read(envelope["metadata"], spec)
    if (amount := definition.ByteSize()) > limits.DEFINITION_BYTES:
        raise field.error(f"takes {size(amount)}; the limit for one object is {size(limits.DEFINITION_BYTES)}")
    known, name = Kind(str(definition.WhichOneof("definition"))), envelope["metadata"]["name"]
    lines = {key: node.line for key, node in fields.entries(spec).items()}
    return Manifest(known, name, field.place, definition, local_artifact(definition, spec), lines)


def _check_kind(field: Field) -> None:
    if (kind := fields.text(field)) not in FORMATS:
        hint = suggestion(kind, FORMATS) or f"; it serves {', '.join(FORMATS)}"
        raise field.error(f"{quoted(kind)} is not one that Roost serves{hint}")


def _add(manifest: Manifest, found: dict[str, Manifest]) -> None:
    if first := found.get(manifest.label):
        raise ManifestError(f"{manifest.place}: {manifest.label} is already defined at {first.place}")
    if len(found) == limits.BATCH_OBJECTS:
        raise ManifestError(f"{manifest.place}: is past the limit of {limits.BATCH_OBJECTS} objects in one apply")
    found[manifest.label] = manifest


def _warning(remark: str, places: list[Place]) -> str:
    return f"{places[0]}: {remark}" + (f" (and in {count(len(places) - 1, 'more place')})" if places[1:] else "")
