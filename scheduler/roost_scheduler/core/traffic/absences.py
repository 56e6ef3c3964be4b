"""A replica that the scheduler cannot hear may still be serving. For a while it is a model's last resort."""

from roost_scheduler.core.definitions import ReplicaId
from roost_scheduler.core.models.objects import Absence, Version
from roost_scheduler.core.routes import Address
from roost_scheduler.core.state import State

BENEFIT_OF_DOUBT = 60


def begin(state: State, replica: ReplicaId, versions: dict[Version, Address]) -> None:
    absence = state.absences[replica] = Absence(replica, versions)
    for version in versions:
        version.absences += (absence,)
    state.timers.set(absence, state.now + BENEFIT_OF_DOUBT, lambda state, _: end(state, replica))


def end(state: State, replica: ReplicaId) -> None:
    if absence := state.absences.pop(replica, None):
        state.timers.cancel(absence)
        state.outcome.servers[replica.server] = None
        for version in absence.versions:
            version.absences = tuple(other for other in version.absences if other is not absence)
            state.revisit(version)
