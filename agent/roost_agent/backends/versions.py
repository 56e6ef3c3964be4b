"""An artifact may keep its versions in numbered folders, of which a copy loads one."""

from collections.abc import Collection
from pathlib import Path

from roost_common.errors import RoostError
from roost_proto.scheduler_pb2 import ModelSpec


def numbered_folders(artifact: Path) -> dict[int, Path]:
    return {int(entry.name): entry for entry in artifact.iterdir() if entry.name.isdecimal() and entry.is_dir()}


def choose_version(present: Collection[int], spec: ModelSpec) -> int | None:
    """The one that the model names, or else the highest, if there are any."""
    if not spec.HasField("artifactVersion"):
        return max(present, default=None)
    if spec.artifactVersion not in present:
        raise RoostError(f"artifactVersion is {spec.artifactVersion}, but the artifact has no such folder")
    return spec.artifactVersion
