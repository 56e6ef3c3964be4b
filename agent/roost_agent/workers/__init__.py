"""Runs the workers of jobs."""

from roost_agent.workers.settings import WorkshopSettings
from roost_agent.workers.workshop import Workshop

__all__ = ["Workshop", "WorkshopSettings"]
