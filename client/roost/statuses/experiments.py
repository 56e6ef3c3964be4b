"""How an experiment is doing."""

from dataclasses import dataclass
from typing import Any, Self

from roost.kinds import Kind
from roost.statuses.base import Status
from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb


@dataclass(frozen=True, slots=True)
class ExperimentStatus(Status):
    """`state` is Active, Waiting or Stopped."""

    kind = Kind.EXPERIMENT
    candidates: dict[str, int]  # Each model's weight.
    default: str | None
    mirror: tuple[str, int] | None  # A model, and the percentage of requests that it sees.

    @property
    def has_ended(self) -> bool:
        return self.state == "Stopped"

    @classmethod
    def of(cls, message: pb.ExperimentStatusResponse) -> Self:
        experiment = message.experimentDefn
        definition = control_pb2.Object(experiment=experiment)
        definition.experiment.name = message.experimentName
        return cls(
            name=message.experimentName,
            state="Active" if message.active else "Waiting" if message.HasField("experimentDefn") else "Stopped",
            reason=message.statusDescription,
            definition=definition,
            candidates={candidate.name: candidate.weight for candidate in experiment.candidates},
            default=experiment.default or None,
            mirror=(experiment.mirror.name, experiment.mirror.percent) if experiment.HasField("mirror") else None,
        )

    def _details(self) -> dict[str, Any]:
        return {}
