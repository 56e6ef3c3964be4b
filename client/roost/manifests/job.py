"""Roost's own `Job`: a command, and how many workers run it."""

from roost.manifests import fields, jobs, placement, shared
from roost.manifests.fields import Field, Values
from roost.manifests.shared import pick, present, renamed
from roost_proto import control_pb2
from roost_proto import jobs_pb2 as pb

API_VERSION = "roost/v1"


def _env(field: Field) -> dict[str, str]:
    if isinstance(field.node.value, list):
        return dict(jobs.variable_list(field))
    return {
        jobs.variable_name(name, field): "" if node.value is None else jobs.argument(field.child(name, node))
        for name, node in fields.entries(field).items()
    }


_SPEC = fields.record(
    {
        "command": jobs.command,
        "workers": jobs.worker_count,
        "env": _env,
        "workingDir": jobs.working_dir,
        "cpus": placement.millicpus,
        "memory": fields.memory,
        "gpus": placement.gpus,
        "image": fields.text,
        "selector": placement.selector,
        "server": fields.name,
        "priority": placement.priority,
        "restartPolicy": jobs.restart_policy,
        **jobs.RUN_POLICY,
        "minWorkers": jobs.worker_count,
        "maxWorkers": jobs.worker_count,
        "autoscaling": fields.switch({"targetQueue": placement.target_queue}),
    },
    required=("command",),
)


def read(metadata: Values, field: Field) -> control_pb2.Object:
    spec = _SPEC(field)
    group = pb.WorkerGroup(
        name="worker",
        count=spec.get("workers") or spec.get("minWorkers", 1),
        **renamed(spec, restart_policy="restartPolicy", working_dir="workingDir"),
        **renamed(spec, millicpus="cpus", memory_bytes="memory"),
        **pick(spec, "command", "env", "gpus", "image", "selector", "server"),
    )
    written = jobs.as_written(field.node)
    written.pop("suspend", None)
    elastic = _elastic(spec, group.count, field)
    return jobs.define(metadata, spec, "Job", written, groups=[group], elastic=elastic, **pick(spec, "priority"))


def _elastic(spec: Values, workers: int, field: Field) -> pb.Elastic | None:
    if not pick(spec, "minWorkers", "maxWorkers", "autoscaling"):
        return None
    if "maxWorkers" not in spec:
        raise field.at("maxWorkers").error("is required for an elastic job")
    least, most = spec.get("minWorkers", 1), spec["maxWorkers"]
    if least > most:
        raise field.at("minWorkers").error(f"is {least}, which is above maxWorkers, {most}")
    if not least <= workers <= most:
        raise field.at("workers").error(f"is {workers}, which is outside minWorkers to maxWorkers, {least} to {most}")
    return pb.Elastic(min_workers=least, max_workers=most, target_queue=spec.get("autoscaling", {}).get("targetQueue"))


def write(definition: control_pb2.Object) -> tuple[Values, Values]:
    job = definition.job
    metadata = shared.write_metadata(job.name, job.meta)
    if kept := jobs.kept(job):
        return metadata, kept[1] | {"suspend": job.suspend}
    # It came from no manifest, so it is shown in the protocol's own terms.
    return metadata, {key: value for key, value in present(job).items() if key not in ("name", "meta", "manifest")}
