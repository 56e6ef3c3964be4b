"""Experiment messages, to and from the core."""

from collections import Counter

from roost_common import limits
from roost_proto import scheduler_pb2 as pb
from roost_scheduler.api import validation
from roost_scheduler.core.definitions import ExperimentDefinition, Share
from roost_scheduler.core.outcome import Invalid
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic.experiments import status_of
from roost_scheduler.engine.errors import Unsupported


def to_definition(experiment: pb.Experiment) -> ExperimentDefinition:
    name = validation.name("name", experiment.name)
    if experiment.resourceType != pb.MODEL:
        raise Unsupported("resourceType: Roost runs experiments on models only, not on pipelines")
    validation.small_enough("the experiment", experiment)
    validation.few_enough("candidates", experiment.candidates, limits.CANDIDATES)
    validation.labels("kubernetesMeta.labels", experiment.kubernetesMeta.labels)
    candidates = tuple(
        Share(validation.name(f"candidates[{index}].name", candidate.name), candidate.weight)
        for index, candidate in enumerate(experiment.candidates)
    )
    mirror = None
    if experiment.HasField("mirror"):
        percent = validation.at_most("mirror.percent", experiment.mirror.percent, 100)
        mirror = Share(validation.name("mirror.name", experiment.mirror.name), percent)
    content = experiment.SerializeToString(deterministic=True)
    return _checked(
        ExperimentDefinition(name, candidates, experiment.default, mirror, content, experiment.kubernetesMeta.namespace)
    )


def _checked(definition: ExperimentDefinition) -> ExperimentDefinition:
    if not any(weight for _, weight in definition.candidates):
        raise Invalid("candidates: at least one must have a weight above 0")
    [(commonest, times)] = Counter(definition.models).most_common(1)
    if times > 1:
        raise Invalid(f"candidates: {commonest} is named twice; a model may be one candidate, or the mirror")
    if definition.default and definition.default not in dict(definition.candidates):
        raise Invalid(f"default: {definition.default[:200]!r} is not one of the candidates")
    return definition


def experiment_status(state: State, name: str) -> pb.ExperimentStatusResponse:
    if (experiment := state.experiments.by_name.get(name)) is None:
        return pb.ExperimentStatusResponse(experimentName=name, statusDescription="stopped")
    status = status_of(state, experiment)
    definition = pb.Experiment.FromString(experiment.definition.content)
    return pb.ExperimentStatusResponse(
        experimentName=name,
        active=status.candidates_ready and status.mirror_ready,
        candidatesReady=status.candidates_ready,
        mirrorReady=status.mirror_ready,
        statusDescription=status.reason,
        kubernetesMeta=definition.kubernetesMeta if definition.HasField("kubernetesMeta") else None,
        experimentDefn=definition,
    )
