"""MLServer, with scikit-learn, XGBoost, LightGBM and custom Python models."""

import contextlib
from collections.abc import Iterator

from roost_agent.artifacts.store import Store, models_folder
from roost_agent.backends.interface import Backend
from roost_agent.backends.mlserver.driver import MLServerDriver
from roost_agent.backends.mlserver.environment import mlserver_python
from roost_agent.backends.servers import server_for
from roost_agent.backends.serving import ServingBackend
from roost_agent.settings import Settings
from roost_common import folders


@contextlib.contextmanager
def open_backend(settings: Settings) -> Iterator[Backend]:
    with folders.claim(settings.work_dir, "work folder"):
        models = models_folder(settings.work_dir)
        driver = MLServerDriver(models)
        if settings.attach:
            driver.share_runtime()
        else:
            mlserver_python()  # The first install takes a while, and is best interrupted before anything else starts.
        yield ServingBackend(driver, server_for(settings, driver), Store(models))
