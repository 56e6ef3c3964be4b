"""MLServer, with scikit-learn, XGBoost, LightGBM, MLflow, ONNX and custom Python models."""

from roost_agent.artifacts.store import models_folder
from roost_agent.backends.interface import Backend
from roost_agent.backends.mlserver.driver import MLServerDriver, Setup
from roost_agent.backends.mlserver.environment import mlserver_python
from roost_agent.backends.mlserver.libraries import capabilities_of
from roost_agent.backends.serving import ServingBackend
from roost_agent.settings import Settings


def open_backend(settings: Settings) -> Backend:
    models = models_folder(settings.work_dir)
    if settings.attach:
        MLServerDriver(models).share_runtime()
        return ServingBackend(settings, lambda suffix: MLServerDriver(models, suffix), models)
    # The first install takes a while, and is best interrupted before anything else starts.
    python = mlserver_python(settings.python, settings.requirements)
    setup = Setup(python, capabilities_of(python), settings.inference_workers)
    return ServingBackend(settings, lambda suffix: MLServerDriver(models, suffix, setup), models)
