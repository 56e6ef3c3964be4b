"""How far a drain has got."""

from collections.abc import Iterator
from itertools import chain, islice

from roost_proto import control_pb2 as pb
from roost_scheduler.core.definitions import Admission
from roost_scheduler.core.models.objects import FAILED, LOADED
from roost_scheduler.core.models.status import status_of
from roost_scheduler.core.outcome import Conflict
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.servers.replicas import is_moving
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic.routing import destinations
from roost_scheduler.engine.errors import Unavailable

STRANDED_SHOWN = 20


def progress(state: State, selector: pb.ReplicaSelector) -> pb.DrainProgress:
    def is_selected(server: str, ordinal: int) -> bool:
        return server == selector.server and (ordinal == selector.replica or not selector.HasField("replica"))

    if state.recovery and any(is_selected(*each) for each in state.recovery.awaited - state.fleet.replicas.keys()):
        raise Unavailable("the scheduler has just started, and is waiting for these replicas to reconnect")
    replicas = [replica for replica in state.fleet.replicas.values() if is_selected(*replica.id)]
    if any(replica.admission is not Admission.DRAINING for replica in replicas):
        raise Conflict(f"the drain was called off: {selector.server} was uncordoned")
    copies = sum(copy.phase is not FAILED for replica in replicas for copy in replica.copies.values())
    unheard = [
        (version.name, f"the agent of {replica} is not connected, and may still be serving it")
        for replica, absence in state.absences.items()
        if is_selected(*replica)
        for version in absence.versions
        if replica in destinations(state, version)
    ]
    stranded = chain(unheard, (each for replica in replicas for each in _stranded(state, replica)))
    return pb.DrainProgress(
        copies_left=copies + len(unheard) + sum(len(replica.seats) for replica in replicas),
        stranded=dict(islice(stranded, STRANDED_SHOWN)),
    )


def _stranded(state: State, replica: Replica) -> Iterator[tuple[str, str]]:
    for seat in replica.seats.values():
        if (job := seat.worker.job) and not seat.is_going:
            yield f"job/{job.name}", "it is left to finish; suspend and resume it to start it again elsewhere"
    for copy in replica.copies.values():
        if copy.phase is LOADED and not is_moving(state, copy):
            version = copy.version
            yield version.name, status_of(state, state.models[version.name], version).reason
