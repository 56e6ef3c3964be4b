"""What the two kinds of job share. A job keeps its spec as it was written, so that it can be shown again."""

import contextlib
import json
import re
from typing import Any

from roost.errors import quoted
from roost.manifests import fields, shared
from roost.manifests.fields import Field, Values
from roost.manifests.nodes import Node
from roost_common import limits
from roost_proto import control_pb2
from roost_proto import jobs_pb2 as pb

_SAME_IN_JSON = re.compile(r"true|false|0|-?[1-9][0-9]{0,14}|(0|[1-9][0-9]{0,8})\.([0-9]{0,3}[1-9]|0)")

RUN_POLICY = {
    "backoffLimit": fields.whole(),
    "activeDeadlineSeconds": fields.whole(least=1),
    "ttlSecondsAfterFinished": fields.whole(),
    "suspend": fields.flag,
}

restart_policy = fields.one_of(*pb.WorkerGroup.RestartPolicy.keys())
worker_count = fields.whole(limits.WORKERS, least=1)


def argument(field: Field) -> str:
    if "\0" in (text := fields.text(field)):
        raise field.error("has a NUL character, which no process can be given")
    return text


def command(field: Field) -> list[str] | None:
    if isinstance(field.node.value, str):
        raise field.expected("a list such as [python, train.py], since no shell reads it")
    words = fields.list_of(argument)(field)
    if words[:1] == [""]:
        raise field.error("starts with an empty word, where the program belongs")
    return words or None


def variable_name(name: str, field: Field) -> str:
    if not name or "=" in name or not name.isprintable():
        raise field.error(f"has {quoted(name)}, which cannot name a variable")
    return name


_VARIABLE = fields.record(
    {
        "name": lambda field: variable_name(fields.text(field), field),
        "value": argument,
        "valueFrom": fields.refused("there are no Secrets, ConfigMaps or pod fields to read; give a value"),
    },
    required=("name",),
)


def variable_list(field: Field) -> list[tuple[str, str]]:
    """Kubernetes' form: a list of `name` and `value`."""
    return [(each["name"], each.get("value", "")) for each in fields.list_of(_VARIABLE)(field)]


def working_dir(field: Field) -> str:
    if (typed := argument(field)) and not typed.startswith("/"):
        # It is kept in full too, or what `get` prints would mean another folder wherever it was applied.
        field.node.value = typed = shared.beside_manifest(typed, field)
    return typed


def define(metadata: Values, policy: Values, kind: str, spec: Values, **particulars: Any) -> control_pb2.Object:
    """`policy` has the fields of RUN_POLICY. `spec` is as written, but without `suspend`, which commands change."""
    job = pb.Job(
        name=metadata["name"],
        meta=shared.kubernetes_meta(metadata),
        backoff_limit=policy.get("backoffLimit"),
        deadline_seconds=policy.get("activeDeadlineSeconds"),
        ttl_seconds=policy.get("ttlSecondsAfterFinished"),
        suspend=policy.get("suspend"),
        manifest=json.dumps({"kind": kind, "spec": spec}, sort_keys=True, ensure_ascii=False, separators=(",", ":")),
        **particulars,
    )
    return control_pb2.Object(job=job)


def as_written(node: Node) -> Any:
    """Plain values. A number or a flag stays text unless JSON spells it just as it was typed."""
    if isinstance(node.value, list):
        return [as_written(item) for item in node.value]
    if isinstance(node.value, dict):
        return {key: as_written(each) for key, each in node.value.items()}
    if node.value and node.is_bare and _SAME_IN_JSON.fullmatch(node.value):
        return json.loads(node.value)
    return node.value


def kept(job: pb.Job) -> tuple[str, Values] | None:
    """The kind and the spec that `define` kept. Another client may have kept anything, or nothing."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(job.manifest):
            case {"kind": "Job" | "PyTorchJob" as kind, "spec": dict(spec)}:
                return kind, spec
    return None
