"""Kubeflow's `PyTorchJob`."""

import re

from roost.manifests import fields, jobs, pods, shared
from roost.manifests.fields import Field, Values
from roost_common import limits
from roost_proto import control_pb2
from roost_proto import jobs_pb2 as pb

API_VERSION = "kubeflow.org/v1"

_CLEANUPS = {"None": pb.Job.LET_FINISH, "Running": pb.Job.STOP, "All": pb.Job.PURGE}
_ROLE = fields.record(
    {"replicas": fields.whole(limits.WORKERS), "restartPolicy": jobs.restart_policy, "template": pods.template},
    required=("template",),
)


def _role(field: Field) -> pb.WorkerGroup:
    role = _ROLE(field)
    group = pb.WorkerGroup(count=role.get("replicas", 1), **shared.renamed(role, restart_policy="restartPolicy"))
    group.MergeFrom(role["template"])
    return group


# Kubeflow takes a role's name in either case.
_ROLES = fields.record(dict.fromkeys(("Master", "Worker", "master", "worker"), _role))


def _groups(field: Field) -> list[pb.WorkerGroup]:
    groups: dict[str, pb.WorkerGroup] = {}
    for key, group in _ROLES(field).items():
        group.name, group.leader = key.lower(), key.lower() == "master"
        if group.name in groups:
            raise field.at(key).error(f"is a second {key.capitalize()}; a job has at most one")
        if group.leader and group.count != 1:
            raise field.at(key).at("replicas").error(f"must be 1, not {group.count}: a job has at most one Master")
        groups[group.name] = group
    if not any(group.count for group in groups.values()):
        raise field.error("needs a Master or at least one Worker")
    return [group for _, group in sorted(groups.items()) if group.count]


def _processes(field: Field) -> str:
    if not re.fullmatch(r"auto|cpu|gpu|[1-9][0-9]{0,3}", text := fields.text(field)):
        raise field.expected("auto, cpu, gpu or a whole number from 1 to 9999")
    return text


_SPEC = fields.record(
    {
        "pytorchReplicaSpecs": _groups,
        "nprocPerNode": _processes,
        "runPolicy": fields.record(
            {
                **jobs.RUN_POLICY,
                "cleanPodPolicy": fields.one_of(*_CLEANUPS),
                "schedulingPolicy": fields.no_effect("a job's workers are always placed all together"),
                "managedBy": fields.no_effect("Roost runs the job itself"),
            }
        ),
        "elasticPolicy": fields.refused("a PyTorchJob has a fixed size here; Roost's own Job can be elastic"),
    },
    required=("pytorchReplicaSpecs",),
)


def read(metadata: Values, field: Field) -> control_pb2.Object:
    spec = _SPEC(field)
    groups, policy = spec["pytorchReplicaSpecs"], spec.get("runPolicy", {})
    for group in groups:
        group.processes_per_worker = spec.get("nprocPerNode", "")
    written = jobs.as_written(field.node)
    written["runPolicy"] = {key: value for key, value in (written.get("runPolicy") or {}).items() if key != "suspend"}
    cleanup = _CLEANUPS[policy.get("cleanPodPolicy", "None")]
    return jobs.define(metadata, policy, "PyTorchJob", written, groups=groups, cleanup=cleanup)


def write(definition: control_pb2.Object) -> tuple[Values, Values]:
    job = definition.job
    _, spec = jobs.kept(job) or ("", {})
    policy = spec["runPolicy"] if isinstance(spec.get("runPolicy"), dict) else {}
    return shared.write_metadata(job.name, job.meta), spec | {"runPolicy": policy | {"suspend": job.suspend}}
