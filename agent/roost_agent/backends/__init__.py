"""What an agent can load models into. Each is a module here with an `open_backend`."""

import importlib

from roost_agent.backends.interface import Backend
from roost_agent.settings import Settings


def open_backend(settings: Settings) -> Backend:
    """Imports only the one that is asked for."""
    backend: Backend = importlib.import_module(f"{__name__}.{settings.backend}").open_backend(settings)
    return backend
