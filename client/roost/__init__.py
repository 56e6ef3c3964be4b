"""Roost's Python client. See docs/client.md.

with roost.Client() as client:
    client.wait(client.apply("iris.yaml"))
    print(client.infer("iris", [[5.1, 3.5, 1.4, 0.2]]))
"""

import importlib
from typing import TYPE_CHECKING

from roost.errors import (
    AccessDenied,
    CheckFailed,
    InferenceError,
    InvalidRequest,
    ManifestError,
    NotFound,
    TimedOut,
    Unavailable,
    WaitFailed,
)
from roost.kinds import Kind
from roost_common.errors import RoostError

if TYPE_CHECKING:
    from roost.client import Client
    from roost.logs import LogLine
    from roost.manifests.reader import read_manifests
    from roost.results import (
        Applied,
        Check,
        DrainProgress,
        Event,
        Explanation,
        JobExplanation,
        Plan,
        Removal,
        UploadProgress,
    )
    from roost.statuses import ExperimentStatus, JobState, JobStatus, ModelState, ModelStatus, ServerStatus
    from roost.worker import report_queue

__all__ = [
    "AccessDenied",
    "Applied",
    "Check",
    "CheckFailed",
    "Client",
    "DrainProgress",
    "Event",
    "ExperimentStatus",
    "Explanation",
    "InferenceError",
    "InvalidRequest",
    "JobExplanation",
    "JobState",
    "JobStatus",
    "Kind",
    "LogLine",
    "ManifestError",
    "ModelState",
    "ModelStatus",
    "NotFound",
    "Plan",
    "Removal",
    "RoostError",
    "ServerStatus",
    "TimedOut",
    "Unavailable",
    "UploadProgress",
    "WaitFailed",
    "read_manifests",
    "report_queue",
]

# These load on first use: most bring gRPC, protobuf or YAML with them.
_LAZY = {
    "client": ("Client",),
    "logs": ("LogLine",),
    "manifests.reader": ("read_manifests",),
    "results": (
        "Applied",
        "Check",
        "DrainProgress",
        "Event",
        "Explanation",
        "JobExplanation",
        "Plan",
        "Removal",
        "UploadProgress",
    ),
    "statuses": ("ExperimentStatus", "JobState", "JobStatus", "ModelState", "ModelStatus", "ServerStatus"),
    "worker": ("report_queue",),
}

if not TYPE_CHECKING:  # Or a type checker would take any misspelt name.

    def __getattr__(name):
        for module, names in _LAZY.items():
            if name in names:
                return getattr(importlib.import_module(f"roost.{module}"), name)
        raise AttributeError(f"module 'roost' has no attribute {name!r}")
