"""What a worker is told, and what it is not."""

import os

from roost_agent.workers.guard.folder import Plan, WorkerFolder
from roost_proto import link_pb2

FOLDER_VARIABLE = "ROOST_WORKER_DIR"

_DEFAULT_GRACE_SECONDS = 30
# Roost's own settings, and all with which the agent reaches artifacts.
_WITHHELD = (
    *("ROOST_", "AWS_", "BOTO_", "AZURE_", "GOOGLE_", "GCSFS_", "CLOUDSDK_", "FSSPEC_", "RCLONE_"),
    *("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"),
)
_KEPT = ("AWS_EC2_METADATA_DISABLED",)  # Without it, a worker would look for the machine's credentials.


def inherited_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name in _KEPT or not name.startswith(_WITHHELD)}


def plan_for(start: link_pb2.WorkerStart, folder: WorkerFolder, port: int, devices: tuple[str, ...]) -> Plan:
    group = start.group
    defaults = {"PYTHONUNBUFFERED": 1, "PET_NPROC_PER_NODE": group.processes_per_worker or len(start.gpus) or 1}
    fixed = {
        "MASTER_ADDR": start.master_host,
        "MASTER_PORT": port,
        "RANK": start.rank,
        "WORLD_SIZE": start.world_size,
        "PET_MASTER_ADDR": start.master_host,  # torchrun reads each of its flags from PET_FLAG.
        "PET_MASTER_PORT": port,
        "PET_NODE_RANK": start.rank,
        "PET_NNODES": start.world_size,
        "CUDA_VISIBLE_DEVICES": ",".join(devices[index] for index in start.gpus),
        "ROOST_JOB": start.job,
        "ROOST_ATTEMPT": start.attempt,
        "ROOST_QUEUE_FILE": folder.queue,
        FOLDER_VARIABLE: folder.work,
    }
    return Plan(
        command=list(group.command),
        variables={name: str(value) for name, value in {**defaults, **group.env, **fixed}.items()},
        working_dir=str(folder.work / group.working_dir),
        grace_seconds=group.grace_seconds if group.HasField("grace_seconds") else _DEFAULT_GRACE_SECONDS,
    )
