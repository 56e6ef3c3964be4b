"""Seldon's `Experiment`."""

from roost.manifests import fields, shared
from roost.manifests.fields import Field, Values
from roost.manifests.shared import pick, present
from roost_common import limits
from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb

API_VERSION = shared.SELDON_API


def _resource_type(field: Field) -> None:
    if fields.text(field) != "model":
        raise field.expected("'model' (Roost does not serve pipelines)")


_CANDIDATE = fields.record({"name": fields.name, "weight": fields.whole()}, required=("name", "weight"))
_SPEC = fields.record(
    {
        "candidates": fields.list_of(_CANDIDATE, limits.CANDIDATES),
        "default": fields.name,
        "mirror": fields.record({"name": fields.name, "percent": fields.whole(100)}, required=("name", "percent")),
        "config": fields.record({"stickySessions": fields.flag}),
        "resourceType": _resource_type,
    },
    required=("candidates",),
)


def read(metadata: Values, field: Field) -> control_pb2.Object:
    experiment = pb.Experiment(name=metadata["name"], kubernetesMeta=shared.kubernetes_meta(metadata), **_SPEC(field))
    return control_pb2.Object(experiment=experiment)


def write(definition: control_pb2.Object) -> tuple[Values, Values]:
    experiment = definition.experiment
    spec = pick(present(experiment), "default", "config")
    spec["candidates"] = [{"name": each.name, "weight": each.weight} for each in experiment.candidates]
    if experiment.HasField("mirror"):
        spec["mirror"] = {"name": experiment.mirror.name, "percent": experiment.mirror.percent}
    return shared.write_metadata(experiment.name, experiment.kubernetesMeta), spec
