"""What an agent can load models into."""

from roost_agent.backends import mlserver, none
from roost_agent.backends.interface import Backend
from roost_agent.settings import Settings

_BACKENDS = {"mlserver": mlserver.open_backend, "none": none.open_backend}


def open_backend(settings: Settings) -> Backend:
    return _BACKENDS[settings.backend](settings)
