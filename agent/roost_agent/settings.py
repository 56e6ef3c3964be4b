"""What an agent is told when it starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roost_agent.gpus import Gpu
from roost_common.addresses import HostPort
from roost_common.tls import Tls


@dataclass(frozen=True, slots=True)
class Settings:
    server: str
    replica: int
    backend: str
    memory: int
    gpus: tuple[Gpu, ...]
    cache_size: int | None
    capabilities: tuple[str, ...]  # In place of the backend's own, if there are any.
    labels: Mapping[str, str]
    shared: bool
    attach: HostPort | None
    attach_grpc_port: int | None
    advertise: str | None
    run_jobs: bool
    images: tuple[str, ...]
    millicpus: int
    worker_lease_seconds: float
    work_dir: Path
    schedulers: tuple[HostPort, ...]
    token: str | None
    tls: Tls
    state_dir: Path | None
    program: Path | None = None
    python: str | None = None
    requirements: Path | None = None
    inference_workers: int = 0
    metrics: HostPort | None = None
    secrets_dir: Path | None = None
