"""What a worker is told, and what it is not."""

from roost_agent import gpus
from roost_agent.workers.guard.folder import Plan, WorkerFolder
from roost_common.variables import Expansion
from roost_proto import link_pb2

FOLDER_VARIABLE = "ROOST_WORKER_DIR"

_DEFAULT_GRACE_SECONDS = 30


def plan_for(start: link_pb2.WorkerStart, folder: WorkerFolder, port: int, devices: tuple[str, ...]) -> Plan:
    """Raises ValueError for a command that cannot be made."""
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
        **gpus.showing_only([devices[index] for index in start.gpus]),
        "ROOST_JOB": start.job,
        "ROOST_ATTEMPT": start.attempt,
        "ROOST_QUEUE_FILE": folder.queue,
        FOLDER_VARIABLE: folder.work,
    }
    variables = {name: str(value) for name, value in {**defaults, **group.env, **fixed}.items()}
    return Plan(
        command=_expanded(list(group.command), variables) if group.expand_command else list(group.command),
        variables=variables,
        working_dir=str(folder.work / group.working_dir),
        grace_seconds=group.grace_seconds if group.HasField("grace_seconds") else _DEFAULT_GRACE_SECONDS,
    )


def _expanded(command: list[str], variables: dict[str, str]) -> list[str]:
    try:
        return list(map(Expansion(variables).of, command))
    except ValueError as error:
        raise ValueError(f"its command {error}") from None
