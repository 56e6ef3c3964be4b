"""Seldon's `Model`."""

import os
import re
from pathlib import Path

from roost.manifests import fields, shared
from roost.manifests.fields import Field, Values
from roost.manifests.shared import pick, present
from roost_common import limits
from roost_common.quantities import format_quantity
from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb

API_VERSION = shared.SELDON_API

_NOT_THE_CALLERS = re.compile(r"/|[^/]*:")  # An absolute path, or anything with a scheme.


def _storage_uri(field: Field) -> str:
    if not (uri := fields.text(field).strip()):
        raise field.error("is required")
    if _NOT_THE_CALLERS.match(uri):
        return uri
    # Links stay as they are: `latest` is meant to point elsewhere tomorrow.
    path = os.path.normpath(Path.home() / uri[2:] if uri.startswith("~/") else field.source.folder / uri)
    if not path.isprintable():
        raise field.error(f"leads to {path!r}, which has characters that cannot be sent")
    return path


_CANARY = fields.record(
    {"steps": fields.list_of(fields.whole(99)), "stepSeconds": fields.seconds, "minRequests": fields.whole()}
)


def _canary(field: Field) -> Values | None:
    if isinstance(field.node.value, str):
        return {} if fields.flag(field) else None
    return _CANARY(field)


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
        "canary": _canary,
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
    if "explainer" in spec and "llm" in spec:
        raise field.error("has both explainer and llm; a model is one or the other")
    requirements = spec.get("requirements", [])
    if "modelType" in spec and spec["modelType"] not in requirements:
        requirements.append(spec["modelType"])
    model = pb.Model(
        meta=pb.MetaData(name=metadata["name"], kubernetesMeta=shared.kubernetes_meta(metadata)),
        modelSpec=pb.ModelSpec(
            uri=spec["storageUri"],
            requirements=requirements,
            memoryBytes=spec.get("memory"),
            storageConfig=pb.StorageConfig(storageSecretName=spec["secretName"]) if "secretName" in spec else None,
            **pick(spec, "server", "artifactVersion", "parameters", "explainer", "llm"),
        ),
        deploymentSpec=pb.DeploymentSpec(
            replicas=shared.replicas(spec),
            logPayloads="logger" in spec,
            **pick(spec, "minReplicas", "maxReplicas", "canary"),
        ),
        dataflowSpec=spec.get("dataflow"),
    )
    return control_pb2.Object(model=model)


def write(definition: control_pb2.Object) -> tuple[Values, Values]:
    model = definition.model
    metadata = shared.write_metadata(model.meta.name, model.meta.kubernetesMeta)
    if not model.HasField("modelSpec"):
        return metadata, {}
    given = present(model.modelSpec)
    spec = {"storageUri": model.modelSpec.uri} | pick(given, "artifactVersion", "requirements")
    if "memoryBytes" in given:
        spec["memory"] = format_quantity(given["memoryBytes"])
    spec["replicas"] = model.deploymentSpec.replicas
    spec |= pick(present(model.deploymentSpec), "minReplicas", "maxReplicas", "canary")
    spec |= pick(given, "server", "parameters", "explainer", "llm")
    if model.modelSpec.storageConfig.HasField("storageSecretName"):
        spec["secretName"] = model.modelSpec.storageConfig.storageSecretName
    if model.deploymentSpec.logPayloads:
        spec["logger"] = {}
    if model.HasField("dataflowSpec"):
        spec["dataflow"] = present(model.dataflowSpec)
    return metadata, spec
