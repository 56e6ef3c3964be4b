"""Gateways, experiments, and the table of routes."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass, field

from roost_scheduler.core.definitions import ExperimentDefinition
from roost_scheduler.core.models.objects import Copy, Version
from roost_scheduler.core.routes import Endpoint, Route
from roost_scheduler.core.servers.objects import Replica


@dataclass(slots=True, eq=False)
class Experiment:
    definition: ExperimentDefinition
    routed_at: int | None = None  # The revision of the routes since which it has split traffic.


@dataclass(slots=True, eq=False)
class Experiments:
    by_name: dict[str, Experiment] = field(default_factory=dict)
    by_default: dict[str, Experiment] = field(default_factory=dict)
    by_model: dict[str, dict[Experiment, None]] = field(default_factory=dict)
    stale: dict[Experiment, None] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Gateway:
    name: str
    acked: int
    stuck: bool = False  # It fell behind for too long, and is not waited for until it catches up.
    queues: dict[str, float] = field(default_factory=dict)  # By model, from its latest report.
    reported_at: float | None = None
    reporting_since: float = 0  # With no gap.


@dataclass(slots=True, eq=False)
class Publication:
    """A revision of the routes, and what waits for the gateways to take it up."""

    revision: int
    time: float
    waiters: list[Version | Copy | Experiment]


@dataclass(slots=True, eq=False)
class Routing:
    table: dict[str, Route] = field(default_factory=dict)
    revision: int = 0
    applied: int = 0  # The newest revision that every gateway worth waiting for has taken up.
    gateways: dict[str, Gateway] = field(default_factory=dict)
    unpublished: list[Version | Copy | Experiment] = field(default_factory=list)
    published: deque[Publication] = field(default_factory=deque)
    finishing: dict[Endpoint, Copy] = field(default_factory=dict)  # Out of the routes, with requests in flight.
    heat: Counter[Replica] | None = None  # Worked out when a batch first needs it.

    def reaches(self, routed: Version | Experiment) -> bool:
        return routed.routed_at is not None and routed.routed_at <= self.applied
