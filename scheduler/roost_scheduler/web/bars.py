"""A replica as bars of its memory and GPUs. The largest occupants are named, and the rest make one piece."""

from collections import defaultdict
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from typing import Any

from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.jobs.objects import Seat
from roost_scheduler.core.models.objects import Copy
from roost_scheduler.core.servers.objects import Occupant, Replica
from roost_scheduler.web.capacity import capacity_of

PIECES = 24
CAPABILITIES = 8
# In a crowded bar, pieces below this share of it would be only noise.
_THINNEST = 1 / 100

_Share = tuple[int, Occupant]


def replica(replica: Replica, search: str) -> dict[str, Any]:
    occupants, profile = replica.occupants, replica.profile
    on_gpus: defaultdict[int, list[_Share]] = defaultdict(list)
    for occupant in occupants if profile.gpus else ():
        for device, memory in occupant.booking.gpus:
            on_gpus[device].append((memory, occupant))
    in_memory = [(memory, each) for each in occupants if (memory := each.booking.memory)]
    return {
        "name": str(replica.id),
        "admission": replica.admission,
        "capabilities": sorted(each for each in profile.capabilities if "==" not in each)[:CAPABILITIES],
        "labels": dict(islice(profile.labels.items(), CAPABILITIES)),
        "capacity": capacity_of([replica]),
        "memory": _bar(profile.memory, replica.room.memory, in_memory, search),
        "gpus": [
            _bar(total, replica.room.gpus[each], on_gpus[each], search) for each, total in enumerate(profile.gpus)
        ],
    }


def _bar(total: int, free: int, shares: list[_Share], search: str) -> dict[str, Any]:
    """What is searched for is named however small it is."""
    found = [share for share in shares if search in _name(share[1])][:PIECES] if search else []
    thinnest = total * _THINNEST if len(shares) > PIECES else 0
    visible = [share for share in shares if share[0] >= thinnest and share not in found]
    named = found + nlargest(PIECES - len(found), visible, key=itemgetter(0))
    return {
        "total": total,
        "booked": total - free,
        "pieces": sorted((_piece(*share) for share in named), key=lambda each: (-each["size"], each["name"])),
        "others": len(shares) - len(named),
    }


def _piece(size: int, occupant: Occupant) -> dict[str, Any]:
    if isinstance(occupant, Copy):
        kind, part, phase = Kind.MODEL, f"version {occupant.version.number}", occupant.phase.name
    else:
        assert isinstance(occupant, Seat)
        kind, part, phase = Kind.JOB, f"worker {occupant.worker.rank}", occupant.worker.stage.name
    return {"kind": kind, "name": _name(occupant), "part": part, "phase": phase.lower(), "size": size}


def _name(occupant: Occupant) -> str:
    if isinstance(occupant, Copy):
        return occupant.version.name
    return occupant.worker.job.name if isinstance(occupant, Seat) and occupant.worker.job else ""
