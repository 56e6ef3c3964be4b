"""MLServer's own Python environment. It pins libraries that the agent needs newer, so the two cannot share one."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs
import structlog

from roost_agent.artifacts.uris import redact
from roost_common.errors import RoostError
from roost_common.processes import ProcessGroup

log = structlog.get_logger()

_HERE = Path(__file__).parent
_PINS = _HERE / "requirements.txt"
_RUNTIMES = _HERE / "runtimes.txt"
_INCLUDE = re.compile(rb"^(?:-[rc]|--requirement|--constraint)[ =]+(\S+)", re.MULTILINE)
_DEEPEST_INCLUDE = 4
_NEWEST_PYTHON = (3, 12)  # That MLServer 1.7.1 supports.


@functools.cache
def mlserver_python(version: str | None = None, requirements: Path | None = None) -> Path:
    """The interpreter of an environment with those requirements, or else with Roost's own choice of libraries.

    The first call for a user installs it; callers at the same time wait for that.
    """
    own_version = "{}.{}".format(*min(sys.version_info[:2], _NEWEST_PYTHON))
    base = version or (sys.executable if sys.version_info[:2] <= _NEWEST_PYTHON else own_version)
    base = str(Path(base).absolute()) if "/" in base else base
    wishes = [_PINS.read_bytes(), _RUNTIMES.read_bytes(), base.encode() if version else b""]
    wishes += _texts(requirements) if requirements else ()
    digest = hashlib.sha256(b"".join(wishes) + b"\0" * bool(requirements)).hexdigest()[:12]
    folder = platformdirs.user_cache_path("roost") / f"mlserver-{'custom' if version else f'py{own_version}'}-{digest}"
    python, finished = folder / "bin/python", folder / "finished"

    def installed() -> bool:
        return finished.exists() and python.exists()

    try:
        if not installed():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(f"{folder}.lock"):
                if not installed():
                    _install(folder, base, requirements, is_pinned=not (version or requirements))
                    finished.touch()
    except OSError as error:
        raise RoostError(f"cannot install MLServer in {folder}: {error.strerror}") from None
    return python


def _texts(requirements: Path, depth: int = 0) -> Iterator[bytes]:
    """Of the file, and of those that it includes."""
    try:
        yield (text := requirements.read_bytes())
    except OSError as error:
        raise RoostError(f"cannot read the requirements in {requirements}: {error.strerror}") from None
    for name in _INCLUDE.findall(text) if depth < _DEEPEST_INCLUDE else ():
        if b"://" not in name:
            yield from _texts(requirements.parent / os.fsdecode(name), depth + 1)


def _install(folder: Path, python: str, requirements: Path | None, *, is_pinned: bool) -> None:
    log.info("installing MLServer, once", folder=str(folder))
    try:
        _uv("venv", "--clear", "--no-project", f"--python={python}", folder)
        pins = _PINS if is_pinned else _resolve(folder, requirements)
        _uv("pip", "install", "--no-deps", "--python", folder, "-r", pins, "-r", _RUNTIMES, beside=requirements)
    except RoostError:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _resolve(folder: Path, requirements: Path | None) -> Path:
    """uv keeps to the versions in its output file where it may, so what nobody asks for stays as it was tested."""
    pins = folder / _PINS.name
    shutil.copyfile(_PINS, pins)
    wishes: list[str | Path] = [_HERE / "requirements.in", "--overrides", _HERE / "overrides.in"]
    if requirements:
        wishes = [_HERE / "server.in", requirements.absolute(), "--emit-index-url", "--emit-find-links"]
    _uv("pip", "compile", *wishes, "--python", folder, "--output-file", pins, beside=requirements)
    return pins


def _uv(*arguments: str | Path, beside: Path | None = None) -> None:
    try:
        from uv import find_uv_bin
    except ImportError:
        raise RoostError("installing MLServer needs uv: install Roost with its `agent` extra") from None
    # From the root folder, so that the settings of whatever project the user is in do not apply.
    # A requirements file's own folder is where its relative paths start.
    cwd = beside.absolute().parent if beside else Path("/")
    with ProcessGroup([find_uv_bin(), "--quiet", *arguments], cwd=cwd, stderr=subprocess.PIPE) as uv:
        assert uv.process.stderr
        with uv.process.stderr as pipe:
            complaint = pipe.read().decode(errors="replace")
        if uv.wait():
            raise RoostError(
                f"cannot install MLServer{f' with {beside}' if beside else ''}: {redact(' '.join(complaint.split()))}"
            )
