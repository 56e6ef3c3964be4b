"""Drives the core: batches its events, commits what it decides, and tells agents, gateways and subscribers."""

from roost_scheduler.engine.engine import Engine

__all__ = ["Engine"]
