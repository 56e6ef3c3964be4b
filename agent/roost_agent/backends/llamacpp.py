"""llama.cpp, with GGUF models. Its server runs as a router, which starts a process for each copy.

The router learns of copies from one file of presets. A copy is in that file from its load until its unload.
"""

import asyncio
import contextlib
import json
import os
import re
import time
from collections.abc import Collection
from http import HTTPStatus
from pathlib import Path

from roost_agent.artifacts.inventory import ARTIFACT
from roost_agent.artifacts.store import models_folder
from roost_agent.backends import programs
from roost_agent.backends.interface import Backend, Connection, Driver, Endpoint, LoadError
from roost_agent.backends.rest import RestConnection, polling
from roost_agent.backends.serving import ServingBackend
from roost_agent.reconciler import CopyId, Diagnosis
from roost_agent.settings import Settings
from roost_agent.wire import Assignment
from roost_common.errors import RoostError

_INSTALLING = "install llama.cpp, as with `conda install -c conda-forge llama.cpp` or `brew install llama.cpp`"
_PRESETS = ".llamacpp.ini"
_OPTIONS, _PRESET, _LOG = ".options", ".preset", ".log"  # In a copy's folder.

_NUMBER, _SWITCH, _CACHE_TYPE = "[0-9]{1,9}", "true|false", "f32|f16|bf16|q8_0|q5_1|q5_0|q4_1|q4_0"
# One option that the router does not know makes it refuse the whole file, and so every other copy's load.
_PARAMETERS = {
    **dict.fromkeys(["ctx-size", "n-predict", "parallel", "batch-size", "ubatch-size"], _NUMBER),
    **dict.fromkeys(["threads", "gpu-layers", "cache-ram"], _NUMBER),
    **dict.fromkeys(["cache-type-k", "cache-type-v"], _CACHE_TYPE),
    "embeddings": _SWITCH,
    "pooling": "none|mean|cls|last",
    "flash-attn": "on|off|auto",
}
# llama.cpp's own are all the context that a model was trained for, and 8 GiB of old prompts that nobody has booked.
_DEFAULTS = {"ctx-size": "4096", "cache-ram": "0"}
_LATER_SHARD = re.compile(r"-(?!00001)[0-9]{5}-of-[0-9]{5}\.gguf$")
_ERROR = re.compile(r"^[0-9.]* ?E (.+)", re.MULTILINE)
_GAVE_UP = re.compile(rb"failed to load|exiting due to")  # Its very last lines are often lost.
_LISTEN_SECONDS = 60  # A copy's process listens before it reads its model.
_PROBE_SECONDS = 5


def open_backend(settings: Settings) -> Backend:
    program = None if settings.attach else programs.find("llama-server", settings.program, _INSTALLING)
    models = models_folder(settings.work_dir)
    _write_presets(models)
    return ServingBackend(settings, lambda _: _Driver(program, models), models)


class _Driver(Driver):
    capabilities = ("llamacpp", "gguf")

    def __init__(self, program: Path | None, models: Path) -> None:
        self._program, self._models = program, models

    def command(self, endpoint: Endpoint) -> list[str | Path]:
        assert self._program
        return [
            *(self._program, "--host", endpoint.host, "--port", str(endpoint.http_port)),
            *("--models-preset", self._models / _PRESETS, "--models-max", "0", "--no-models-autoload"),
            *("--offline", "--no-webui", "--log-verbosity", "2"),
        ]

    def environment(self) -> dict[str, str]:
        """The router would also offer whatever this user has ever downloaded."""
        return {"LLAMA_CACHE": str(self._models.parent / "llamacpp-cache")}

    def connect(self, endpoint: Endpoint) -> Connection:
        return _Connection(endpoint, self._models)

    def prepare(self, assignment: Assignment, folder: Path) -> None:
        parameters = {each.name: each.value for each in assignment.model.modelSpec.parameters}
        for name, value in parameters.items():
            if name not in _PARAMETERS:
                raise RoostError(f"llama.cpp takes no parameter {name!r}, only {', '.join(sorted(_PARAMETERS))}")
            if not re.fullmatch(form := _PARAMETERS[name], value):
                wanted = "a whole number" if form == _NUMBER else f"one of {form.replace('|', ', ')}"
                raise RoostError(f"the parameter {name} must be {wanted}, not {value!r}")
        files = {option: str(file.relative_to(folder)) for option, file in _files(folder / ARTIFACT).items()}
        (folder / _OPTIONS).write_text(json.dumps([_DEFAULTS | parameters, files]))


def _files(artifact: Path) -> dict[str, Path]:
    """The model, or its first shard, and its projector if it has one."""
    files = sorted(path for path in artifact.rglob("*") if path.is_file())
    ggufs = [file for file in files if file.suffix.lower() == ".gguf" or len(files) == 1]
    projectors = [file for file in ggufs if "mmproj" in file.name.lower()]
    models = [file for file in ggufs if file not in projectors and not _LATER_SHARD.search(file.name)]
    if len(models) != 1 or len(projectors) > 1:
        found = ", ".join(file.name for file in (ggufs or files)[:10])
        raise RoostError(f"the artifact needs one .gguf model, and at most one mmproj; it has {found}")
    return dict(zip(("model", "mmproj"), models + projectors, strict=False))


def _write_preset(copy: CopyId, folder: Path) -> None:
    options, files = json.loads((folder / _OPTIONS).read_bytes())
    for option, name in (files | {"log-file": _LOG}).items():
        options[option] = path = str(folder / name)
        if re.search(r"[;#\r\n]", path):
            raise RoostError(f"llama.cpp's presets cannot name {path!r}, which has a ';', a '#' or a line break")
    (folder / _PRESET).write_text(f"[{copy}]\n" + "".join(f"{name} = {value}\n" for name, value in options.items()))


def _write_presets(models: Path) -> None:
    """By a rename, as the router of some other GPU may be reading."""
    draft = models / f"{_PRESETS}.new"
    with draft.open("w") as file:
        for preset in models.glob(f"[!.]*/{_PRESET}"):
            with contextlib.suppress(FileNotFoundError):
                file.write(preset.read_text())
    draft.replace(models / _PRESETS)


def _remove_openmp_markers(folder: Path) -> None:
    """LLVM's OpenMP makes one as it starts, only to notice a second copy of itself. A kill would leave it behind."""
    for process in programs.processes_of(folder):
        Path(f"/dev/shm/__KMP_REGISTERED_LIB_{process.pid}_{os.getuid()}").unlink(missing_ok=True)


class _Connection(RestConnection):
    """It asks each copy's own process how it is. The router can miss a process's end, and list it for ever."""

    LIVENESS = "/health"

    def __init__(self, endpoint: Endpoint, models: Path) -> None:
        super().__init__(endpoint)
        self._models = models

    async def _load(self, copy: CopyId, folder: Path) -> None:
        log = folder / _LOG
        for _ in range(2):  # A process that fails at once may end before it has written why.
            await self._start(copy, folder, log)
            if await self._comes_up(copy, log):
                await asyncio.to_thread(_remove_openmp_markers, folder)
                return
            output = log.read_text(errors="replace")
            if errors := "; ".join(_ERROR.findall(output)[:2]).replace(f"{folder / ARTIFACT}/", ""):
                break
        raise LoadError(f"llama.cpp could not load it: {errors or 'its process ended'}", Diagnosis(output[-4000:]))

    async def _start(self, copy: CopyId, folder: Path, log: Path) -> None:
        await self._stop(copy)  # An earlier agent, or attempt, may have left it half loaded.
        log.write_text("")
        _write_preset(copy, folder)
        _write_presets(self._models)
        await self._call("GET", "/models", params={"reload": 1})
        answer = await self._call("POST", "/models/load", json={"model": str(copy)})
        if not answer.is_success:
            raise RoostError(
                f"llama.cpp refused to load it: {answer.text[:200]}; "
                f"it must be build 9222 or later, started with --models-preset {self._models / _PRESETS}"
            )

    async def _comes_up(self, copy: CopyId, log: Path) -> bool:
        listens_by = time.monotonic() + _LISTEN_SECONDS
        async for _ in polling():
            if (status := await self._probe(copy)) == HTTPStatus.OK:
                break
            if status == HTTPStatus.SERVICE_UNAVAILABLE:  # It is reading its model.
                listens_by = 0
                continue
            router_saw_it_end = status != HTTPStatus.INTERNAL_SERVER_ERROR
            if router_saw_it_end or time.monotonic() > listens_by or _GAVE_UP.search(log.read_bytes()):
                return False
        return True

    async def _serving(self, copies: Collection[CopyId]) -> list[CopyId]:
        async def serves(copy: CopyId) -> bool:
            with contextlib.suppress(OSError):  # Only a load's errors are read from it, and it must not fill the disk.
                os.truncate(self._models / str(copy) / _LOG, 0)
            try:
                async with asyncio.timeout(_PROBE_SECONDS):
                    return await self._probe(copy) == HTTPStatus.OK
            except TimeoutError:
                return True  # Only busy.

        verdicts = await asyncio.gather(*map(serves, copies))
        return [copy for copy, verdict in zip(copies, verdicts, strict=True) if verdict]

    async def finish_replies(self, copy: CopyId) -> None:
        async for _ in polling():
            slots = await self._call("GET", "/slots", params={"model": str(copy)})
            if not (slots.is_success and any(slot["is_processing"] for slot in slots.json())):
                return

    async def _unload(self, copy: CopyId) -> None:
        await self._stop(copy)
        (self._models / str(copy) / _PRESET).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # A full disk must not stop an unload.
            _write_presets(self._models)

    async def _stop(self, copy: CopyId) -> None:
        end_was_missed = await self._probe(copy) == HTTPStatus.INTERNAL_SERVER_ERROR
        await self._end_process(copy)
        if end_was_missed:  # The router keeps that order for the next process of this name, so let one take it.
            await self._call("POST", "/models/load", json={"model": str(copy)})
            await self._end_process(copy)

    async def _end_process(self, copy: CopyId) -> None:
        await self._call("POST", "/models/unload", json={"model": str(copy)})
        async for _ in polling():
            listed = (await self._call("GET", "/models")).json()["data"]
            if not any(model["id"] == str(copy) and model["status"]["value"] != "unloaded" for model in listed):
                return

    async def _probe(self, copy: CopyId) -> int:
        """The router answers 500 for a process that it cannot reach."""
        return (await self._call("GET", "/props", params={"model": str(copy)})).status_code
