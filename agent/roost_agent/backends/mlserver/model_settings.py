"""Tells MLServer how to load an artifact, from the artifact's own settings or from the model's requirements."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from roost_agent.artifacts.inventory import ARTIFACT
from roost_agent.backends.mlserver.kinds import KINDS
from roost_agent.backends.versions import choose_version, numbered_folders
from roost_agent.wire import Assignment
from roost_common.errors import RoostError
from roost_proto import scheduler_pb2

_SETTINGS = "model-settings.json"
_HIDDEN_SETTINGS = ".model-settings.json"
_SETTINGS_BYTES = 2**20


def write(assignment: Assignment, folder: Path) -> None:
    spec = assignment.model.modelSpec
    content = content_folder(folder / ARTIFACT, spec)
    settings = _own_settings(content / _SETTINGS)
    parameters = settings["parameters"]
    implementation = settings.get("implementation") or _implementation(content, spec)
    if not parameters.get("uri"):
        suffixes = next((kind.suffixes for kind in KINDS.values() if kind.implementation == implementation), ())
        parameters["uri"] = _model_path(content, suffixes) if suffixes else "."
    parameters.pop("version", None)  # The version is in the name.
    parameters["extra"] |= {parameter.name: parameter.value for parameter in spec.parameters}
    parameters["roost"] = {"implementation": implementation, "folder": os.path.relpath(content, folder)}
    settings |= {"name": str(assignment.copy), "implementation": "roost_mlserver.model"}
    (folder / _HIDDEN_SETTINGS).write_text(json.dumps(settings))


def is_of_a_known_kind(folder: Path) -> bool:
    implementation = json.loads((folder / _HIDDEN_SETTINGS).read_bytes())["parameters"]["roost"]["implementation"]
    return any(kind.implementation == implementation for kind in KINDS.values())


@contextlib.contextmanager
def visible(folder: Path) -> Iterator[None]:
    """Shows MLServer a copy's settings for as long as its load takes.

    A plain MLServer parses every settings file that it can see on each load, and loads them all when it starts.
    """
    with contextlib.suppress(FileExistsError):
        (folder / _SETTINGS).symlink_to(_HIDDEN_SETTINGS)
    try:
        yield
    finally:
        (folder / _SETTINGS).unlink(missing_ok=True)


def content_folder(artifact: Path, spec: scheduler_pb2.ModelSpec) -> Path:
    if (artifact / _SETTINGS).is_file():
        return artifact
    versions = numbered_folders(artifact)
    version = choose_version(versions, spec)
    return artifact if version is None else versions[version]


def _own_settings(file: Path) -> dict[str, Any]:
    """The artifact's settings, if it has any, with `parameters` and `parameters.extra` always there."""
    if file.is_file() and file.stat().st_size > _SETTINGS_BYTES:
        raise RoostError(f"{_SETTINGS} is larger than {_SETTINGS_BYTES} bytes")
    try:
        settings = _object(json.loads(file.read_bytes()) if file.is_file() else None, "it")
    except (ValueError, RecursionError) as error:
        raise RoostError(f"{_SETTINGS} is not valid JSON: {error}") from None
    parameters = settings["parameters"] = _object(settings.get("parameters"), "parameters")
    parameters["extra"] = _object(parameters.get("extra"), "parameters.extra")
    for name in ("environment_tarball", "environment_path"):
        if parameters.get(name):
            raise RoostError(
                f"{_SETTINGS}: parameters.{name} cannot be honoured: models share their server's libraries"
            )
    return settings


def _object(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise RoostError(f"{_SETTINGS}: {name} must be a JSON object")
    return value or {}


def _implementation(content: Path, spec: scheduler_pb2.ModelSpec) -> str:
    if kinds := [KINDS[name] for name in spec.requirements if name in KINDS]:
        # An MLflow folder may also require the library of what it wraps.
        return (KINDS["mlflow"] if "mlflow" in spec.requirements else kinds[0]).implementation
    if "python" in spec.requirements:
        return f"{_model_file(content, ('.py',)).stem}.*"
    raise RoostError(
        f"nothing says how to load the artifact: give it a {_SETTINGS} with an implementation, "
        f"or require one of {', '.join(KINDS)} or python"
    )


def _model_path(content: Path, suffixes: tuple[str, ...]) -> str:
    """Hugging Face repositories keep their ONNX files in onnx/."""
    is_below = ".onnx" in suffixes and (content / "onnx").is_dir() and not any(content.glob("*.onnx"))
    return str(_model_file(content / "onnx" if is_below else content, suffixes).relative_to(content))


def _model_file(content: Path, suffixes: tuple[str, ...]) -> Path:
    """`model.SUFFIX`, or else the only file with such a suffix."""
    entries = sorted(entry for entry in content.iterdir() if not entry.name.startswith(".") and entry.name != _SETTINGS)
    fitting = [entry for suffix in suffixes for entry in entries if entry.suffix == suffix and entry.is_file()]
    if named := [entry for entry in fitting if entry.stem == "model"]:
        return named[0]
    if len(fitting) == 1:
        return fitting[0]
    found = ", ".join(entry.name for entry in entries[:10]) or "nothing"
    raise RoostError(
        f"the artifact needs model{suffixes[0]}, or just one file that ends in {' or '.join(suffixes)}; it has {found}"
    )
