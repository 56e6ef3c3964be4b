"""The parts that several kinds of manifest have: metadata, paths and replica counts."""

import os
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from roost.manifests import fields
from roost.manifests.fields import Field, Values
from roost_common import limits
from roost_proto import scheduler_pb2 as pb

SELDON_API = "mlops.seldon.io/v1alpha1"

_KUBECTL_COPY = "kubectl.kubernetes.io/last-applied-configuration"
_WRITTEN_BY_KUBERNETES = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
)


def _labels(field: Field) -> dict[str, str]:
    entries = {key: node for key, node in fields.entries(field).items() if key != _KUBECTL_COPY}
    if len(entries) > limits.LABELS:
        raise field.error(f"has {len(entries)} entries; the limit is {limits.LABELS}")
    return {key: "" if node.value is None else fields.text(field.child(key, node)) for key, node in entries.items()}


METADATA = fields.record(
    {
        "name": fields.name,
        "namespace": fields.text,
        "labels": _labels,
        "annotations": _labels,
        "generation": fields.whole(2**63 - 1),
        **dict.fromkeys(_WRITTEN_BY_KUBERNETES, fields.bookkeeping),
    },
    required=("name",),
)

SCALING = {
    "replicas": fields.whole(limits.REPLICAS),
    "minReplicas": fields.whole(limits.REPLICAS),
    "maxReplicas": fields.whole(),
}


def kubernetes_meta(metadata: Values) -> pb.KubernetesMeta | None:
    given = {key: value for key, value in metadata.items() if value and key != "name"}
    return pb.KubernetesMeta(**given) if given else None


def write_metadata(name: str, meta: pb.KubernetesMeta) -> Values:
    return {"name": name} | present(meta)


def beside_manifest(relative: str, field: Field) -> str:
    # Links stay as they are: `latest` is meant to point elsewhere tomorrow.
    path = os.path.normpath(Path.home() / relative[2:] if relative.startswith("~/") else field.source.folder / relative)
    if not path.isprintable():
        raise field.error(f"leads to {path!r}, which has characters that cannot be sent")
    return path


def replicas(spec: Values) -> int:
    return int(spec["replicas"] if "replicas" in spec else spec.get("minReplicas") or 1)


def pick(values: Values, *keys: str) -> Values:
    return {key: values[key] for key in keys if key in values}


def renamed(values: Values, **keys: str) -> Values:
    """`pick`, for fields that the protocol calls otherwise: `renamed(spec, millicpus="cpus")`."""
    return {name: values[key] for name, key in keys.items() if key in values}


def present(message: Message) -> Values:
    """The fields that are set, as plain values. Unlike protobuf's JSON form, it keeps 64-bit numbers as numbers."""
    return {field.name: _plain(value) for field, value in message.ListFields()}


def _plain(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Message):
        return present(value)
    return dict(sorted(value.items())) if hasattr(value, "items") else [_plain(item) for item in value]
