"""NVIDIA's Triton, with whichever of its own backends are installed.

A copy's folder is made into a Triton model: links to the artifact's entries, and a configuration of its own.
"""

import contextlib
import hashlib
import re
from collections.abc import Collection
from pathlib import Path

from google.protobuf import text_encoding

from roost_agent.artifacts.inventory import ARTIFACT
from roost_agent.artifacts.store import copy_named, models_folder
from roost_agent.backends import programs
from roost_agent.backends.interface import Backend, Connection, Driver, Endpoint, LoadError
from roost_agent.backends.rest import RestConnection, polling
from roost_agent.backends.serving import ServingBackend
from roost_agent.reconciler import CopyId, Diagnosis
from roost_agent.settings import Settings
from roost_agent.wire import Assignment
from roost_common.errors import RoostError
from roost_proto.scheduler_pb2 import ModelSpec

_INSTALLING = "run the agent in NVIDIA's tritonserver image, or run examples/triton/install.sh from Roost's source"
_SELDON_NAMES = {"onnxruntime": "onnx"}
_CONFIG = "config.pbtxt"
_STRING = r"""(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
_CONFIG_TOKEN = re.compile(
    rf"(?P<name>\bname\s*:\s*{_STRING}(?:\s*[,;])?)|{_STRING}|#.*|(?P<opens>[{{<])|(?P<ends>[}}>])"
)


def open_backend(settings: Settings) -> Backend:
    program = None if settings.attach else programs.find("tritonserver", settings.program, _INSTALLING)
    models = models_folder(settings.work_dir)
    return ServingBackend(settings, lambda suffix: _Driver(program, models, suffix), models)


class _Driver(Driver):
    def __init__(self, program: Path | None, models: Path, suffix: str) -> None:
        """An attached server has no `program`, and does not tell which backends it has."""
        self._program, self._models = program, models
        self._shared_memory = f"roost_{hashlib.sha256(bytes(models) + suffix.encode()).hexdigest()[:16]}_"
        self.capabilities = ("triton", *(_installed_backends(program) if program else ()))

    def command(self, endpoint: Endpoint) -> list[str | Path]:
        assert self._program
        return [
            self._program,
            *(f"--http-address={endpoint.host}", f"--http-port={endpoint.http_port}"),
            *(f"--grpc-address={endpoint.host}", f"--grpc-port={endpoint.grpc_port}"),
            *(f"--model-repository={self._models}", "--model-control-mode=explicit", "--strict-readiness=false"),
            f"--backend-directory={_backends_folder(self._program)}",
            f"--backend-config=python,shm-region-prefix-name={self._shared_memory}",
            "--allow-metrics=false",
        ]

    def sweep(self) -> None:
        """Python models talk to the server through shared memory, which outlasts a kill."""
        for region in Path("/dev/shm").glob(f"{self._shared_memory}*"):
            region.unlink(missing_ok=True)

    def connect(self, endpoint: Endpoint) -> Connection:
        return _Connection(endpoint)

    def prepare(self, assignment: Assignment, folder: Path) -> None:
        spec, artifact = assignment.model.modelSpec, folder / ARTIFACT
        for name, target in _layout(artifact, spec).items():
            (folder / name).symlink_to(target.relative_to(folder))
        own = (artifact / _CONFIG).read_text(errors="replace") if (artifact / _CONFIG).is_file() else ""
        parameters = [
            f"\nparameters {{ key: {_quoted(each.name)} value {{ string_value: {_quoted(each.value)} }} }}"
            for each in spec.parameters
        ]
        if own or parameters:  # Without one, Triton works it out from the model.
            (folder / _CONFIG).write_text(_without_name(own) + "".join(parameters))


def _backends_folder(program: Path) -> Path:
    return program.parent.parent / "backends"


def _installed_backends(program: Path) -> list[str]:
    folder = _backends_folder(program)
    names = sorted(each.name for each in folder.glob("*") if (each / f"libtriton_{each.name}.so").exists())
    if not names:
        raise RoostError(f"{program} has no backends in {folder}, so it can load nothing")
    return [_SELDON_NAMES.get(name, name) for name in names]


def _layout(artifact: Path, spec: ModelSpec) -> dict[str, Path]:
    """What Triton is to see. It gets one version, so that a copy is one model. With no such folders, all is one."""
    entries = {each.name: each for each in artifact.iterdir() if each.name != _CONFIG and each.name[0] != "."}
    versions = {int(name): entry for name, entry in entries.items() if name.isdecimal() and entry.is_dir()}
    version = spec.artifactVersion if spec.HasField("artifactVersion") else max(versions, default=None)
    if version is None:
        return entries | {"1": artifact}
    if version not in versions:
        raise RoostError(f"artifactVersion is {version}, but the artifact has no such folder")
    others = {name: entry for name, entry in entries.items() if entry not in versions.values()}
    return others | {str(version): versions[version]}


def _without_name(config: str) -> str:
    """Triton insists that a model's `name` is its folder's, if it has one. Inputs and outputs keep theirs."""
    depth = 0
    for token in _CONFIG_TOKEN.finditer(config):
        if token["name"] and not depth:
            return config[: token.start()] + config[token.end() :]
        depth += bool(token["opens"]) - bool(token["ends"])
    return config


def _quoted(text: str) -> str:
    return f'"{text_encoding.CEscape(text.encode(), as_utf8=False)}"'


class _Connection(RestConnection):
    LIVENESS = "/v2/health/live"

    async def _load(self, copy: CopyId, folder: Path) -> None:
        answer = await self._call("POST", f"/v2/repository/models/{copy}/load")
        if not answer.is_success:
            error = answer.text
            with contextlib.suppress(ValueError, KeyError):
                error = answer.json()["error"]
            gist = error.partition("\n")[0]
            raise LoadError(f"Triton could not load it: {gist}", Diagnosis(error))

    async def _serving(self, copies: Collection[CopyId]) -> set[CopyId]:
        return await self._in_states("READY") & set(copies)

    async def _unload(self, copy: CopyId) -> None:
        """Triton answers at once, and lets go of the model when its requests have ended."""
        await self._call("POST", f"/v2/repository/models/{copy}/unload")
        async for _ in polling():
            if copy not in await self._in_states("READY", "LOADING", "UNLOADING"):
                return

    async def _in_states(self, *states: str) -> set[CopyId]:
        index = (await self._call("POST", "/v2/repository/index")).json()
        return {copy for model in index if model.get("state") in states and (copy := copy_named(model["name"]))}
