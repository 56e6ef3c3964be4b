"""A Kubernetes pod template, as far as a process on an agent's machine can stand in for it."""

from roost.manifests import fields, jobs, placement
from roost.manifests.fields import Field, Values
from roost_common.variables import Expansion
from roost_proto import jobs_pb2 as pb

_GPU = "nvidia.com/gpu"
_NO_VOLUMES = "a worker sees the agent's disk, and nothing is mounted"
_A_PROCESS = "a worker is a process in the agent's environment"


def _volume(field: Field) -> None:
    """PyTorch's data loaders need a large /dev/shm, which a worker has already. Any other volume is refused."""
    match jobs.as_written(field.node):
        case {"emptyDir": {"medium": "Memory"}}:
            field.warn("has no effect: a worker has the machine's own /dev/shm")
        case _:
            raise field.error(f"is not supported: {_NO_VOLUMES}")


def _mount(field: Field) -> None:
    if fields.text(field.at("mountPath")).rstrip("/") != "/dev/shm":
        raise field.error(f"is not supported: {_NO_VOLUMES}")


_AMOUNTS = fields.record(
    {
        "cpu": placement.millicpus,
        "memory": fields.memory,
        _GPU: placement.gpus,
        "ephemeral-storage": fields.no_effect("Roost does not book disk space"),
    }
)
_RESOURCES = fields.record({"requests": _AMOUNTS, "limits": _AMOUNTS})


def _resources(field: Field) -> Values:
    """As in Kubernetes, what is booked is the request, or without one the limit."""
    given = _RESOURCES(field)
    requests, limits = given.get("requests", {}), given.get("limits", {})
    for name in sorted(requests.keys() & limits.keys()):
        if requests[name] > limits[name]:
            raise field.at("requests").at(name).error("is above its limit")
        if name == _GPU and requests[name] != limits[name]:
            raise field.at("requests").at(name).error("must equal its limit")
    return dict(limits | requests)


_CONTAINER = fields.record(
    {
        "name": fields.text,
        "image": fields.text,
        "command": jobs.command,
        "args": fields.list_of(jobs.argument),
        "env": jobs.variable_list,
        "workingDir": jobs.working_dir,
        "resources": _resources,
        "volumeMounts": fields.list_of(_mount),
        "imagePullPolicy": fields.no_effect("Roost pulls no images"),
        "ports": fields.no_effect("workers share their machine's ports, and MASTER_PORT is a free one"),
        "readinessProbe": fields.no_effect("nothing is routed to a worker"),
        **dict.fromkeys(("terminationMessagePath", "terminationMessagePolicy"), fields.bookkeeping),
        **dict.fromkeys(("stdin", "stdinOnce", "tty"), fields.must_be_off("a worker has no terminal")),
        "envFrom": fields.refused("there are no Secrets or ConfigMaps to read; use env"),
        "volumeDevices": fields.refused(_NO_VOLUMES),
        **dict.fromkeys(("lifecycle", "livenessProbe", "startupProbe"), fields.refused("Roost runs only the command")),
        "securityContext": fields.refused("a worker runs with the agent's user and rights"),
    }
)


def _only_container(field: Field) -> Values:
    containers = fields.list_of(lambda each: each)(field)
    if len(containers) != 1:
        raise field.error(f"has {len(containers)} containers; a worker runs exactly one")
    if "command" not in (container := _CONTAINER(containers[0])):
        raise containers[0].at("command").error("is required: Roost cannot read an image's entrypoint")
    return container | {"env": _expanded(container.get("env", []), containers[0].at("env"))}


def _expanded(variables: list[tuple[str, str]], field: Field) -> dict[str, str]:
    """A variable may refer to those before it."""
    env: dict[str, str] = {}
    expansion = Expansion(env)
    try:
        for name, value in variables:
            env[name] = expansion.of(value)
    except ValueError as error:
        raise field.error(str(error)) from None
    return env


_POD = fields.record(
    {
        "volumes": fields.list_of(_volume),
        "containers": _only_container,
        "nodeSelector": placement.labels,
        "terminationGracePeriodSeconds": fields.whole(),
        "restartPolicy": fields.no_effect("the restartPolicy beside `template` is the one that counts"),
        "imagePullSecrets": fields.no_effect("Roost pulls no images"),
        **dict.fromkeys(
            ("schedulerName", "tolerations", "priorityClassName", "priority", "preemptionPolicy"),
            fields.no_effect("it is for Kubernetes' scheduler"),
        ),
        **dict.fromkeys(
            (
                *("hostNetwork", "hostIPC", "hostPID", "shareProcessNamespace", "dnsPolicy", "enableServiceLinks"),
                *("runtimeClassName", "serviceAccount", "serviceAccountName", "automountServiceAccountToken"),
            ),
            fields.no_effect(_A_PROCESS),
        ),
        **dict.fromkeys(("initContainers", "ephemeralContainers"), fields.refused("a worker runs one command")),
        **dict.fromkeys(
            ("affinity", "nodeName", "topologySpreadConstraints"),
            fields.refused("use nodeSelector, which matches agents' labels"),
        ),
        **dict.fromkeys(
            ("securityContext", "hostAliases", "dnsConfig", "hostname", "subdomain"), fields.refused(_A_PROCESS)
        ),
        "activeDeadlineSeconds": fields.refused("set it in runPolicy, for the whole job"),
    },
    required=("containers",),
)
_TEMPLATE = fields.record({"metadata": fields.bookkeeping, "spec": _POD}, required=("spec",))


def template(field: Field) -> pb.WorkerGroup:
    pod = _TEMPLATE(field)["spec"]
    container = pod["containers"]
    resources = container.get("resources", {})
    return pb.WorkerGroup(
        command=[*container["command"], *container.get("args", [])],
        expand_command=True,  # Only the agent knows $(RANK) and $(MASTER_ADDR).
        env=container["env"],
        working_dir=container.get("workingDir"),
        grace_seconds=pod.get("terminationGracePeriodSeconds"),
        millicpus=resources.get("cpu"),
        memory_bytes=resources.get("memory"),
        gpus=resources.get(_GPU),
        image=container.get("image"),
        selector=pod.get("nodeSelector"),
    )
