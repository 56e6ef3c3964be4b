"""MLServer's own Python environment. It pins libraries that the agent needs newer, so the two cannot share one."""

import functools
import hashlib
import subprocess
import sys
from pathlib import Path

import filelock
import platformdirs
import structlog

from roost_common.errors import RoostError
from roost_common.processes import ProcessGroup

log = structlog.get_logger()

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_NEWEST_PYTHON = (3, 12)  # That MLServer 1.7.1 supports.


@functools.cache
def mlserver_python() -> Path:
    """The environment's interpreter. The first call for a user installs it; callers at the same time wait for that."""
    version = "{}.{}".format(*min(sys.version_info[:2], _NEWEST_PYTHON))
    digest = hashlib.sha256(_REQUIREMENTS.read_bytes()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("roost") / f"mlserver-py{version}-{digest}"
    python, finished = folder / "bin/python", folder / "finished"

    def installed() -> bool:
        return finished.exists() and python.exists()

    try:
        if not installed():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(f"{folder}.lock"):
                if not installed():
                    _install(folder, sys.executable if sys.version_info[:2] <= _NEWEST_PYTHON else version)
                    finished.touch()
    except OSError as error:
        raise RoostError(f"cannot install MLServer in {folder}: {error.strerror}") from None
    return python


def _install(folder: Path, python: str) -> None:
    log.info("installing MLServer, once", folder=str(folder))
    _uv("venv", "--clear", "--no-project", "--python", python, folder)
    _uv("pip", "install", "--no-deps", "--python", folder, "--requirements", _REQUIREMENTS)


def _uv(*arguments: str | Path) -> None:
    try:
        from uv import find_uv_bin
    except ImportError:
        raise RoostError("installing MLServer needs uv: install Roost with its `agent` extra") from None
    # From the root folder, so that the settings of whatever project the user is in do not apply.
    with ProcessGroup([find_uv_bin(), "--quiet", *arguments], cwd=Path("/"), stderr=subprocess.PIPE) as uv:
        assert uv.process.stderr
        with uv.process.stderr as pipe:
            complaint = pipe.read().decode(errors="replace")
        if uv.wait():
            raise RoostError(f"cannot install MLServer: {' '.join(complaint.split())}")
