"""Every kind of manifest. A new kind is one module and one line here."""

from typing import Protocol

from roost.manifests import experiment, job, jobs, model, pytorch_job, server
from roost.manifests.fields import Field, Values
from roost_proto import control_pb2


class Format(Protocol):
    API_VERSION: str

    def read(self, metadata: Values, field: Field) -> control_pb2.Object:
        """The object that the checked `metadata` and the spec in `field` define."""

    def write(self, definition: control_pb2.Object) -> tuple[Values, Values]:
        """The metadata and the spec that `read` turns back into `definition`."""


FORMATS: dict[str, Format] = {
    "Model": model,
    "Server": server,
    "Experiment": experiment,
    "Job": job,
    "PyTorchJob": pytorch_job,
}


def to_manifest(definition: control_pb2.Object) -> Values:
    kind = str(definition.WhichOneof("definition")).capitalize()
    if kind == "Job" and (kept := jobs.kept(definition.job)):
        kind = kept[0]
    metadata, spec = FORMATS[kind].write(definition)
    return {"apiVersion": FORMATS[kind].API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
