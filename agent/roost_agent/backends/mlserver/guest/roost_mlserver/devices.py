"""The GPUs of this server, which its models may share."""

import os
import sys
from typing import Any


def in_use() -> bool:
    return bool(os.environ.get("CUDA_VISIBLE_DEVICES"))


def give_back() -> None:
    """PyTorch keeps what its tensors have freed, for its own later use."""
    if cuda := _torch_cuda():
        cuda.empty_cache()


def are_broken() -> bool:
    """After a fault in a kernel, such as an index out of range, every CUDA call fails until the process ends."""
    try:
        if cuda := _torch_cuda():
            cuda.synchronize()
    except RuntimeError:
        return True
    return False


def _torch_cuda() -> Any:
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda and cuda.is_initialized() else None
