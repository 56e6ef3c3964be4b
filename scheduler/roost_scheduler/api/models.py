"""Model messages, to and from the core's definitions."""

import math
from functools import lru_cache

from roost_common import limits
from roost_proto import scheduler_pb2 as pb
from roost_scheduler.api import credentials, validation
from roost_scheduler.core.definitions import Autoscaling, Canary, Deployment, ModelDefinition, Spec
from roost_scheduler.core.outcome import Invalid

UPLOAD_SCHEME = "upload://"

_UNSET_MAXIMUM = 2**32 - 1
# What an agent hands back was filled in by the scheduler, and may be a little larger than what the user sent.
_ROUND_TRIP_SLACK = 1024
# However many models there are, they are deployed in few different ways.
_CACHED_DEPLOYMENTS = 256


def checked_definition(model: pb.Model) -> ModelDefinition:
    validation.small_enough("the model", model)
    _check_spec(model.modelSpec)
    if model.meta.HasField("kubernetesMeta"):
        validation.labels("meta.kubernetesMeta.labels", model.meta.kubernetesMeta.labels)
    definition = to_definition(model)
    _check_deployment(definition.deployment)
    return definition


def to_definition(model: pb.Model) -> ModelDefinition:
    """Takes the message apart. It checks only what no model can do without, so it suits what an agent holds."""
    meta = model.meta
    name = validation.name("meta.name", meta.name)
    validation.small_enough("the model", model, _ROUND_TRIP_SLACK)
    model.DiscardUnknownFields()
    namespace = meta.kubernetesMeta.namespace
    spec, deployment = _to_spec(model.modelSpec), _to_deployment(model.deploymentSpec.SerializeToString())
    model.ClearField("modelSpec")
    model.ClearField("deploymentSpec")
    meta.ClearField("name")
    if not meta.ByteSize():
        model.ClearField("meta")
    return ModelDefinition(name, spec, deployment, model.SerializeToString(deterministic=True), namespace)


def fill_model(model: pb.Model, definition: ModelDefinition) -> None:
    model.MergeFromString(definition.metadata)
    model.meta.name = definition.name
    model.modelSpec.MergeFromString(definition.spec.content)
    model.deploymentSpec.MergeFromString(_encode_deployment(definition.deployment))


def fill_shown_model(model: pb.Model, definition: ModelDefinition) -> None:
    """As a status shows it: without the signature of a presigned URI, or the password of an adopted one."""
    fill_model(model, definition)
    spec = model.modelSpec
    spec.uri = credentials.hide(spec.uri)


def _to_spec(spec: pb.ModelSpec) -> Spec:
    """Two ways of saying the same thing must give the same bytes, or one would roll out as a new version."""
    uri, memory, server = spec.uri, validation.memory("modelSpec.memoryBytes", spec.memoryBytes), spec.server
    spec.ClearField("modelRuntimeInfo")
    if not memory:
        spec.ClearField("memoryBytes")
    if not server:
        spec.ClearField("server")
    if spec.HasField("storageConfig") and not spec.storageConfig.storageSecretName:
        spec.ClearField("storageConfig")
    requirements = validation.words("modelSpec.requirements", spec.requirements[:], limits.CAPABILITIES)
    if spec.HasField("explainer"):
        requirements += ("alibi-explain",)
    return Spec(
        spec.SerializeToString(deterministic=True),
        requirements,
        memory,
        server,
        validation.at_most("modelSpec.gpus", spec.gpus, limits.GPUS),
        validation.memory("modelSpec.gpuMemoryBytes", spec.gpuMemoryBytes),
        validation.labels("modelSpec.selector", spec.selector),
        uri.removeprefix(UPLOAD_SCHEME).partition("/")[0] if uri.startswith(UPLOAD_SCHEME) else "",
    )


def _check_spec(spec: pb.ModelSpec) -> None:
    uri = spec.uri
    if not uri.strip():
        raise Invalid("modelSpec.uri is required")
    if not uri.isprintable():
        raise Invalid("modelSpec.uri has control characters")
    credentials.check_uri("modelSpec.uri", uri)
    if spec.server:
        validation.name("modelSpec.server", spec.server)
    if spec.HasField("storageConfig") and spec.storageConfig.storageRcloneConfig:
        raise Invalid(
            "modelSpec.storageConfig.storageRcloneConfig would put credentials in the store: "
            "give them to the agents instead"
        )


@lru_cache(_CACHED_DEPLOYMENTS)
def _to_deployment(encoded: bytes) -> Deployment:
    message = pb.DeploymentSpec.FromString(encoded)
    canary = None
    if message.HasField("canary"):
        canary = Canary(tuple(message.canary.steps), message.canary.stepSeconds, message.canary.minRequests)
        _check_canary(canary)
    autoscaling = None
    if message.HasField("autoscaling"):
        autoscaling = Autoscaling(
            validation.rate("deploymentSpec.autoscaling.targetQueue", message.autoscaling.targetQueue),
            validation.rate("deploymentSpec.autoscaling.idleSeconds", message.autoscaling.idleSeconds),
        )
    if message.spreadBy:
        validation.words("deploymentSpec.spreadBy", [message.spreadBy], 1)
    return Deployment(
        replicas=validation.at_most("deploymentSpec.replicas", message.replicas, limits.REPLICAS),
        min_replicas=message.minReplicas,
        max_replicas=0 if message.maxReplicas == _UNSET_MAXIMUM else message.maxReplicas,
        log_payloads=message.logPayloads,
        canary=canary,
        autoscaling=autoscaling,
        priority=message.priority,
        spread_by=message.spreadBy,
        recreate=validation.at_most("deploymentSpec.strategy", message.strategy, pb.Recreate) == pb.Recreate,
    )


@lru_cache(_CACHED_DEPLOYMENTS)
def _encode_deployment(deployment: Deployment) -> bytes:
    message = pb.DeploymentSpec(
        replicas=deployment.replicas,
        minReplicas=deployment.min_replicas,
        maxReplicas=deployment.max_replicas,
        logPayloads=deployment.log_payloads,
        priority=deployment.priority,
        spreadBy=deployment.spread_by,
        strategy=pb.Recreate if deployment.recreate else pb.RollingUpdate,
    )
    if scaling := deployment.autoscaling:
        message.autoscaling.CopyFrom(pb.Autoscaling(targetQueue=scaling.target_queue, idleSeconds=scaling.idle_seconds))
    if canary := deployment.canary:
        message.canary.CopyFrom(
            pb.Canary(steps=canary.steps, stepSeconds=canary.step_seconds, minRequests=canary.min_requests)
        )
    return message.SerializeToString()


def _check_deployment(deployment: Deployment) -> None:
    if problem := deployment.bounds_problem():
        raise Invalid(f"deploymentSpec.{problem}")
    if deployment.recreate and deployment.canary:
        raise Invalid("deploymentSpec.canary needs both versions side by side, which strategy Recreate does not keep")


def _check_canary(canary: Canary) -> None:
    steps = canary.steps
    if list(steps) != sorted(set(steps)) or not all(0 < step < 100 for step in steps):
        raise Invalid("deploymentSpec.canary.steps must be rising percentages, each from 1 to 99")
    if not (math.isfinite(canary.step_seconds) and canary.step_seconds >= 0):
        raise Invalid("deploymentSpec.canary.stepSeconds must be a number of seconds, and not negative")
