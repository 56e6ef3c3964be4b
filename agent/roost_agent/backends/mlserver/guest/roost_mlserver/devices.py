"""The GPUs of this server, which its models may share."""

import os
import sys


def in_use() -> bool:
    return bool(os.environ.get("CUDA_VISIBLE_DEVICES"))


def give_back() -> None:
    """PyTorch keeps what its tensors have freed, for its own later use."""
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        cuda.empty_cache()
