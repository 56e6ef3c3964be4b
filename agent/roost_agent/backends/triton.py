"""NVIDIA's Triton, with whichever of its own backends are installed.

A copy's folder is made into a Triton model: links to the artifact's entries, and a configuration of its own.
"""

import asyncio
import contextlib
import hashlib
import itertools
import re
import time
from collections.abc import Collection
from pathlib import Path

import psutil
from google.protobuf import text_encoding

from roost_agent.artifacts.inventory import ARTIFACT
from roost_agent.artifacts.store import copy_named, models_folder
from roost_agent.backends import programs
from roost_agent.backends.inference_service import InferenceService
from roost_agent.backends.interface import Backend, Connection, Driver, Endpoint, LoadError, ServerGoneError
from roost_agent.backends.output import log_file
from roost_agent.backends.rest import RestConnection, polling
from roost_agent.backends.serving import ServingBackend
from roost_agent.backends.versions import choose_version, numbered_folders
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
_UNREADABLE = "failed to poll from model repository"  # All that it answers when it cannot make out a model.
_LOG_SECONDS = 5
_STUB_START_SECONDS = 5
_LOAD_SECONDS = 600  # As long as the scheduler gives one.


def open_backend(settings: Settings) -> Backend:
    program = None if settings.attach else programs.find("tritonserver", settings.program, _INSTALLING)
    models = models_folder(settings.work_dir)
    return ServingBackend(settings, lambda suffix: _Driver(program, models, suffix), models)


class _Driver(Driver):
    def __init__(self, program: Path | None, models: Path, suffix: str) -> None:
        """An attached server has no `program`, and does not tell which backends it has."""
        self._program, self._models = program, models
        self._log = log_file(models.parent, suffix) if program else None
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
            "--model-load-thread-count=16",  # A load that is no longer wanted keeps its thread.
        ]

    def sweep(self) -> None:
        """Python models talk to the server through shared memory, which outlasts a kill."""
        for region in Path("/dev/shm").glob(f"{self._shared_memory}*"):
            region.unlink(missing_ok=True)

    def connect(self, endpoint: Endpoint) -> Connection:
        return _Connection(endpoint, self._models, self._log)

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
    versions = numbered_folders(artifact)
    if (version := choose_version(versions, spec)) is None:
        return entries | {"1": artifact}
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
    """Loads go over gRPC: over HTTP one would hold up every request that shares its thread.

    A Python model runs in stubs, processes of its own. Triton goes on calling it ready when those have died.
    """

    LIVENESS = "/v2/health/live"

    def __init__(self, endpoint: Endpoint, models: Path, log: Path | None) -> None:
        super().__init__(endpoint)
        self._service = InferenceService(endpoint)
        self._models, self._log = models, log
        self._load_began: dict[CopyId, float] = {}  # Until Triton is known to be done with it.
        self._stubs: dict[CopyId, list[psutil.Process]] = {}

    async def ping(self) -> None:
        await super().ping()
        await self._service.call("ServerLive")

    def is_stuck_on(self, copy: CopyId) -> bool:
        return copy in self._load_began and time.monotonic() - self._load_began[copy] > _LOAD_SECONDS

    async def close(self) -> None:
        await super().close()
        await self._service.close()

    async def _load(self, copy: CopyId, folder: Path) -> None:
        logged = self._log.stat().st_size if self._log and self._log.exists() else 0
        self._load_began[copy] = time.monotonic()
        try:
            await self._service.load(copy)
        except ServerGoneError as error:
            if "explicit model load" in str(error):  # This refusal has the code of a server that is away.
                raise RoostError("Triton must be started with --model-control-mode=explicit") from None
            raise
        except RoostError as error:
            raise await self._failure(copy, str(error), logged) from None
        del self._load_began[copy]
        self._stubs[copy] = await asyncio.to_thread(_stubs_of, folder)

    async def _failure(self, copy: CopyId, error: str, logged: int) -> LoadError:
        if _UNREADABLE in error:
            error = (self._log and await _logged_cause(copy, self._log, logged)) or f"{error}; its log says why"
        gist = error.partition("\n")[0].rpartition(" is at UNAVAILABLE state: ")[2].removesuffix(";")
        return LoadError(f"Triton could not load it: {gist}", Diagnosis(error))

    async def _serving(self, copies: Collection[CopyId]) -> list[CopyId]:
        ready = await self._in_states("READY")
        return [copy for copy in copies if copy in ready and all(map(_lives, self._stubs.get(copy, ())))]

    async def _unload(self, copy: CopyId) -> None:
        self._stubs.pop(copy, None)
        async for _ in polling():  # A load cannot be cancelled, only made to fail.
            if copy not in await self._in_states("LOADING"):
                break
            await asyncio.to_thread(_end_initializing_stubs, self._models / str(copy))
        await self._service.unload(copy)
        self._load_began.pop(copy, None)
        async for _ in polling():  # It lets go of the model when its requests have ended.
            if copy not in await self._in_states("READY", "UNLOADING"):
                return

    async def _in_states(self, *states: str) -> set[CopyId]:
        index = (await self._call("POST", "/v2/repository/index")).json()
        return {copy for model in index if model.get("state") in states and (copy := copy_named(model["name"]))}


async def _logged_cause(copy: CopyId, log: Path, offset: int) -> str | None:
    """What Triton has written after `offset`. The line before is more exact, if the configuration did not parse."""
    with contextlib.suppress(OSError, TimeoutError):
        async with asyncio.timeout(_LOG_SECONDS):
            async for _ in polling():
                *lines, _unfinished = log.read_bytes()[offset:].decode(errors="replace").split("\n")
                for before, line in itertools.pairwise(["", *lines]):
                    if cause := line.partition(f"Poll failed for model directory '{copy}': ")[2]:
                        return before.partition("Error parsing text-format ")[2] or cause.removesuffix('"')
    return None


def _stubs_of(folder: Path) -> list[psutil.Process]:
    """Without what they have forked, which may end when it likes."""
    processes, stubs = programs.processes_of(folder), []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.parent() not in processes:
                stubs.append(process)
    return stubs


def _end_initializing_stubs(folder: Path) -> None:
    """Triton would wait for ever for a stub that has just started, or for the first, which has the model's name."""
    for process in programs.processes_of(folder):
        with contextlib.suppress(psutil.Error):
            if folder.name not in process.cmdline() and time.time() - process.create_time() > _STUB_START_SECONDS:
                process.kill()


def _lives(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
