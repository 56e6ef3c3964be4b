"""The Envoy that stands between the network and an inference server, which itself stays on loopback."""

from roost_agent.backends.front.process import Entrance, entrance

__all__ = ["Entrance", "entrance"]
