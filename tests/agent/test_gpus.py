"""Which devices an agent offers, with a stand-in for NVML's answer."""

import pytest

from roost_agent import gpus
from roost_agent.gpus import Gpu
from roost_common.errors import RoostError

A, B, C = MACHINE = [Gpu("GPU-aa", 10), Gpu("GPU-bb", 20), Gpu("GPU-cc", 30)]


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
