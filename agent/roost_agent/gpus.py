"""The GPUs that an agent offers: found through NVML, or told."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from roost_common import words
from roost_common.errors import RoostError
from roost_common.processes import describe_exit

_VISIBLE = "CUDA_VISIBLE_DEVICES"


class Gpu(NamedTuple):
    device: str  # As CUDA_VISIBLE_DEVICES names it.
    memory: int


def offered(chosen: Mapping[int, int | None]) -> tuple[Gpu, ...]:
    """The chosen devices, each with its memory if that is told; or with no choice, all that NVML finds.

    An index counts the visible devices, as it does in any CUDA program.
    """
    found = _visible(_ask_nvml()) if None in chosen.values() or not chosen else []
    gpus = []
    for index, memory in sorted(chosen.items()):
        if memory is not None:
            gpus.append(Gpu(_told_device(index), memory))
        elif index < len(found):
            gpus.append(found[index])
        else:
            raise RoostError(
                f"--gpu {index}: NVML finds {words.count(len(found), 'GPU')}; to go without it, write {index}=MEMORY"
            )
    return tuple(gpus or found)


def showing_only(devices: Sequence[str]) -> dict[str, str]:
    """The variables that hide every other device from a process. CUDA's own order is not NVML's."""
    return {_VISIBLE: ",".join(devices), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _ask_nvml() -> list[Gpu]:
    answer = subprocess.run([sys.executable, "-P", "-m", "roost_agent.nvml"], capture_output=True, text=True)
    if answer.returncode:
        cause = answer.stderr.strip().rpartition("\n")[2] or f"it {describe_exit(answer.returncode)}"
        raise RoostError(f"NVML cannot list the GPUs: {cause}; give --gpu INDEX=MEMORY, or --no-gpus")
    return [Gpu(device, int(memory)) for device, memory in map(str.split, answer.stdout.splitlines())]


def _visible_names() -> list[str] | None:
    names = os.environ.get(_VISIBLE)
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


def _visible(gpus: list[Gpu]) -> list[Gpu]:
    """Like CUDA, it takes an index or the start of a UUID, and stops at the first name that is neither."""
    if (names := _visible_names()) is None:
        return gpus
    visible = []
    for name in names:
        matches = [gpu for index, gpu in enumerate(gpus) if name == str(index) or gpu.device.startswith(name)]
        if len(matches) != 1 or matches[0] in visible:
            break
        visible += matches
    return visible


def _told_device(index: int) -> str:
    if (names := _visible_names()) is None:
        return str(index)
    if index >= len(names):
        raise RoostError(f"--gpu {index}: {_VISIBLE} shows only {words.count(len(names), 'GPU')}")
    return names[index]
