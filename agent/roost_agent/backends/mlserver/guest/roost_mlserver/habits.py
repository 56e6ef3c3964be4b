"""Turns off the habits of libraries that do not suit a shared server, unless the operator has set these variables."""

import os

_DEFAULTS = {
    # JAX and TensorFlow take most of a GPU at their first use.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    # MLflow and ONNX Runtime report their use to their makers.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}


def curb() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
