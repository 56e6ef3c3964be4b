"""What an MLServer environment holds, as capabilities."""

import contextlib
import re
import subprocess
from pathlib import Path

from roost_agent.artifacts.secrets import environment_without_credentials
from roost_agent.backends.mlserver.kinds import GUEST, KINDS
from roost_common import limits

_PROBE = """
import contextlib, sys
sys.path.append(sys.argv[1])
for implementation in sys.argv[2:]:
    with contextlib.suppress(Exception):
        __import__(implementation.rpartition(".")[0])
        print(implementation)
"""


def capabilities_of(python: Path) -> tuple[str, ...]:
    packages = next(python.parents[1].glob("lib/python*/site-packages"))
    versions = dict(_name_and_version(entry) for entry in sorted(packages.glob("*.dist-info")))
    present = [name for name, kind in KINDS.items() if versions.keys() & kind.libraries]
    foremost = {library for kind in KINDS.values() for library in kind.libraries}
    pins = [f"{name}=={versions[name]}" for name in sorted(versions, key=lambda name: name not in foremost)]
    interpreter = packages.parent.name.replace("python", "python==")
    return ("mlserver", "python", *_loadable(python, present), interpreter, *pins)[: limits.CAPABILITIES]


def _name_and_version(record: Path) -> tuple[str, str]:
    name, _, version = record.stem.rpartition("-")
    return re.sub(r"[-_.]+", "-", name).lower(), version


def _loadable(python: Path, kinds: list[str]) -> list[str]:
    """A library can be installed and still lack one of the system's. Trying takes seconds, so success is noted."""
    proven = python.parents[1] / "proven"
    if proven.exists() or not kinds:
        return kinds
    command: list[str | Path] = [python, "-I", "-c", _PROBE, GUEST, *(KINDS[kind].implementation for kind in kinds)]
    said = subprocess.run(
        command, env=environment_without_credentials(), capture_output=True, check=False
    ).stdout.split()
    loadable = [kind for kind in kinds if KINDS[kind].implementation.encode() in said]
    if loadable == kinds:
        with contextlib.suppress(OSError):
            proven.touch()
    return loadable
