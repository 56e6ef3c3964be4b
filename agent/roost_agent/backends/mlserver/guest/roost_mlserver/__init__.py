"""Runs inside MLServer, around every model that Roost loads. It imports nothing else of Roost's.

A plain MLServer runs this file again for each load, so the state is in the modules below it.
"""

from . import habits
from .runtime import model

__all__ = ["model"]

habits.curb()
