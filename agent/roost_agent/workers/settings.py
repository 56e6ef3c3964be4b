"""What an agent offers to jobs."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class WorkshopSettings:
    millicpus: int
    images: tuple[str, ...]
    host: str  # Where other workers reach this machine.
    lease_seconds: float
    gpu_devices: tuple[str, ...] = ()  # As CUDA_VISIBLE_DEVICES names them. The scheduler's GPUs index this.
