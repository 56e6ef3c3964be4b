"""Seldon's `Model`."""

import re
from pathlib import Path
from typing import NamedTuple

from roost.manifests import fields, placement, shared
from roost.manifests.fields import Field, Values
from roost.manifests.nodes import Place
from roost.manifests.shared import pick, present
from roost_common import limits
from roost_common.quantities import format_quantity
from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb

API_VERSION = shared.SELDON_API

_DEPLOYMENT = ("minReplicas", "maxReplicas", "autoscaling", "priority", "spreadBy", "strategy", "canary")
_NOT_THE_CALLERS = re.compile(r"/|[^/]*:")  # An absolute path, or anything with a scheme.


class LocalArtifact(NamedTuple):
    """What a relative `storageUri` names. An apply uploads it, and puts the upload's URI in place of its path."""

    path: Path
    place: Place


def local_artifact(definition: control_pb2.Object, spec: Field) -> LocalArtifact | None:
    if not definition.HasField("model") or _NOT_THE_CALLERS.match(fields.text(field := spec.at("storageUri")).strip()):
        return None
    return LocalArtifact(Path(definition.model.modelSpec.uri), field.place)


def _storage_uri(field: Field) -> str:
    if not (uri := fields.text(field).strip()):
        raise field.error("is required")
    return uri if _NOT_THE_CALLERS.match(uri) else shared.beside_manifest(uri, field)


_STRATEGY_NAME = fields.one_of(*pb.Strategy.keys())
_STRATEGY = fields.record(
    {"type": _STRATEGY_NAME, "rollingUpdate": fields.no_effect("the old version serves until the new one does")}
)


def _strategy(field: Field) -> str | None:
    return _STRATEGY(field).get("type") if isinstance(field.node.value, dict) else _STRATEGY_NAME(field)


_CANARY = {"steps": fields.list_of(fields.whole(99)), "stepSeconds": fields.seconds, "minRequests": fields.whole()}
_AUTOSCALING = {"targetQueue": placement.target_queue, "idleSeconds": fields.positive(365 * 24 * 3600)}
_REFERENCE = {"modelRef": fields.text, "pipelineRef": fields.text}
_SPEC = fields.record(
    {
        "storageUri": _storage_uri,
        "requirements": fields.list_of(fields.text, limits.CAPABILITIES),
        "modelType": fields.text,
        "memory": fields.memory,
        **shared.SCALING,
        "server": fields.name,
        "artifactVersion": fields.whole(),
        "secretName": fields.text,
        "parameters": fields.list_of(fields.record({"name": fields.text, "value": fields.text}, required=("name",))),
        "canary": fields.switch(_CANARY),
        "autoscaling": fields.switch(_AUTOSCALING),
        "priority": placement.priority,
        "gpus": placement.gpus,
        "gpuMemory": fields.memory,
        "selector": placement.selector,
        "spreadBy": placement.label_name,
        "strategy": _strategy,
        "explainer": fields.record({"type": fields.text, **_REFERENCE}),
        "llm": fields.record(_REFERENCE),
        "logger": fields.no_effect("Roost does not log payloads", fields.record({"percent": fields.whole(100)})),
        "dataflow": fields.no_effect("Roost has no Kafka topics", fields.record({"cleanTopicsOnDelete": fields.flag})),
        "schemaUri": fields.no_effect("Roost does not check requests against a schema"),
        "preloaded": fields.must_be_off("Roost loads every model itself"),
        "dedicated": fields.must_be_off("name a server whose agents run with --private instead"),
    },
    required=("storageUri",),
)


def read(metadata: Values, field: Field) -> control_pb2.Object:
    spec = _SPEC(field)
    _check_agreement(spec, field)
    requirements = spec.get("requirements", [])
    if "modelType" in spec and spec["modelType"] not in requirements:
        requirements.append(spec["modelType"])
    model = pb.Model(
        meta=pb.MetaData(name=metadata["name"], kubernetesMeta=shared.kubernetes_meta(metadata)),
        modelSpec=pb.ModelSpec(
            uri=spec["storageUri"],
            requirements=requirements,
            memoryBytes=spec.get("memory"),
            gpuMemoryBytes=spec.get("gpuMemory", 0),
            storageConfig=pb.StorageConfig(storageSecretName=spec["secretName"]) if "secretName" in spec else None,
            **pick(spec, "server", "artifactVersion", "parameters", "explainer", "llm", "gpus", "selector"),
        ),
        deploymentSpec=pb.DeploymentSpec(
            replicas=shared.replicas(spec),
            logPayloads="logger" in spec,
            **pick(spec, *_DEPLOYMENT),
        ),
        dataflowSpec=spec.get("dataflow"),
    )
    return control_pb2.Object(model=model)


def _check_agreement(spec: Values, field: Field) -> None:
    if "explainer" in spec and "llm" in spec:
        raise field.error("has both explainer and llm; a model is one or the other")
    if spec.get("gpuMemory") and spec.get("gpus") == 0:
        raise field.at("gpuMemory").error("needs a GPU, but gpus is 0")
    if "canary" in spec and spec.get("strategy") == "Recreate":
        raise field.at("strategy").error("is Recreate, but a canary needs both versions at once")
    if "idleSeconds" in spec.get("autoscaling", ()) and spec.get("minReplicas"):
        field.at("autoscaling").at("idleSeconds").warn("has no effect: only a model with minReplicas 0 sleeps")
    if spec.get("spreadBy") in spec.get("selector", ()):
        field.at("spreadBy").warn("has no effect: the selector allows only one value of that label")


def write(definition: control_pb2.Object) -> tuple[Values, Values]:
    model = definition.model
    metadata = shared.write_metadata(model.meta.name, model.meta.kubernetesMeta)
    if not model.HasField("modelSpec"):
        return metadata, {}
    given = present(model.modelSpec)
    spec = {"storageUri": model.modelSpec.uri} | pick(given, "artifactVersion", "requirements")
    if "memoryBytes" in given:
        spec["memory"] = format_quantity(given["memoryBytes"])
    if "gpuMemoryBytes" in given:
        spec["gpuMemory"] = format_quantity(given["gpuMemoryBytes"])
    spec |= pick(given, "gpus", "selector")
    spec["replicas"] = model.deploymentSpec.replicas
    spec |= pick(present(model.deploymentSpec), *_DEPLOYMENT)
    if "strategy" in spec:
        spec["strategy"] = pb.Strategy.Name(model.deploymentSpec.strategy)
    spec |= pick(given, "server", "parameters", "explainer", "llm")
    if model.modelSpec.storageConfig.HasField("storageSecretName"):
        spec["secretName"] = model.modelSpec.storageConfig.storageSecretName
    if model.deploymentSpec.logPayloads:
        spec["logger"] = {}
    if model.HasField("dataflowSpec"):
        spec["dataflow"] = present(model.dataflowSpec)
    return metadata, spec
