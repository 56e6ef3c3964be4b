"""Roost's Python client. See docs/client.md.

with roost.Client() as client:
    client.wait(client.apply("iris.yaml"))
    print(client.infer("iris", [[5.1, 3.5, 1.4, 0.2]]))
"""

import importlib
from typing import TYPE_CHECKING

from roost.errors import (
    AccessDenied,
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
    from roost.manifests.reader import read_manifests
    from roost.results import Applied, DrainProgress, Event, Explanation
    from roost.statuses import ExperimentStatus, ModelState, ModelStatus, ServerStatus

__all__ = [
    "AccessDenied",
    "Applied",
    "Client",
    "DrainProgress",
    "Event",
    "ExperimentStatus",
    "Explanation",
    "InferenceError",
    "InvalidRequest",
    "Kind",
    "ManifestError",
    "ModelState",
    "ModelStatus",
    "NotFound",
    "RoostError",
    "ServerStatus",
    "TimedOut",
    "Unavailable",
    "WaitFailed",
    "read_manifests",
]

# These bring gRPC, protobuf or YAML with them, so they load on first use.
_LAZY = {
    "client": ("Client",),
    "manifests.reader": ("read_manifests",),
    "results": ("Applied", "DrainProgress", "Event", "Explanation"),
    "statuses": ("ExperimentStatus", "ModelState", "ModelStatus", "ServerStatus"),
}

if not TYPE_CHECKING:  # Or a type checker would take any misspelt name.

    def __getattr__(name):
        for module, names in _LAZY.items():
            if name in names:
                return getattr(importlib.import_module(f"roost.{module}"), name)
        raise AttributeError(f"module 'roost' has no attribute {name!r}")
