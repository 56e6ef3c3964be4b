"""Which devices an agent offers, with a stand-in for NVML's answer."""

import os

import pytest

from roost_agent import gpus
from roost_agent.gpus import Gpu
from roost_common.errors import RoostError

A, B, C = MACHINE = [Gpu("GPU-aa", 10), Gpu("GPU-bb", 20), Gpu("GPU-cc", 30)]
NVML = """
import types
nvmlMemory_v2 = 2
class NVMLError(Exception): pass
def nvmlInit(): pass
def nvmlDeviceGetCount(): return 2
def nvmlDeviceGetHandleByIndex(index): return index
def nvmlDeviceGetUUID(handle): return f"GPU-{{handle}}"
def nvmlDeviceGetMemoryInfo(handle, version): {}
"""


@pytest.fixture
def offered(monkeypatch):
    def offered(visible, chosen):
        monkeypatch.setattr(gpus, "_ask_nvml", lambda: MACHINE)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return list(gpus.offered(chosen))

    return offered


@pytest.mark.parametrize(
    ("visible", "chosen", "expected"),
    [
        (None, {}, MACHINE),
        ("", {}, []),
        ("2,GPU-a", {}, [C, A]),
        ("1,-1,2", {}, [B]),
        ("2,0", {1: None}, [A]),
        (None, {1: None, 5: 7}, [B, Gpu("5", 7)]),
        ("4,6", {1: 7}, [Gpu("6", 7)]),
    ],
)
def test_devices_are_counted_as_cuda_counts_them(offered, visible, chosen, expected):
    assert offered(visible, chosen) == expected


@pytest.mark.parametrize(("chosen", "complaint"), [({1: None}, "NVML finds 1 GPU"), ({1: 7}, "shows only 1 GPU")])
def test_a_hidden_device_cannot_be_chosen(offered, chosen, complaint):
    with pytest.raises(RoostError, match=complaint):
        offered("0", chosen)


@pytest.fixture
def nvml(monkeypatch, tmp_path):
    """Writes a stand-in for the library, in which asking for a device's memory runs a statement."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda statement: (tmp_path / "pynvml.py").write_text(NVML.format(statement))


def test_what_the_driver_keeps_of_a_device_is_not_offered(nvml):
    nvml("return types.SimpleNamespace(total=100, reserved=3)")
    assert gpus.offered({}) == (Gpu("GPU-0", 97), Gpu("GPU-1", 97))


def test_a_fault_in_nvml_stops_the_agent_with_its_words(nvml):
    nvml("raise NVMLError('GPU is lost')")
    with pytest.raises(RoostError, match="NVML cannot list the GPUs: GPU is lost; give --gpu"):
        gpus.offered({})
