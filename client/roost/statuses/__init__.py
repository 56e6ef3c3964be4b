"""How each kind of object is doing."""

from roost.statuses.base import Status
from roost.statuses.experiments import ExperimentStatus
from roost.statuses.jobs import JobState, JobStatus
from roost.statuses.models import Copy, ModelState, ModelStatus
from roost.statuses.servers import Replica, ServerStatus

__all__ = [
    "Copy",
    "ExperimentStatus",
    "JobState",
    "JobStatus",
    "ModelState",
    "ModelStatus",
    "Replica",
    "ServerStatus",
    "Status",
]
