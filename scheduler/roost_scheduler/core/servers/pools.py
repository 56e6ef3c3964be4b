"""What users do to servers: declare, withdraw, cordon, drain."""

from roost_scheduler.core.definitions import Admission, Kind, ReplicaId, ServerDefinition
from roost_scheduler.core.events import Admit
from roost_scheduler.core.models import moves
from roost_scheduler.core.outcome import Applied, Change, Conflict, Unknown
from roost_scheduler.core.placement import ledger
from roost_scheduler.core.records import CordonRecord, ServerRecord
from roost_scheduler.core.servers.objects import Replica, Server
from roost_scheduler.core.state import State


def apply(state: State, definition: ServerDefinition) -> Applied:
    server = state.fleet.servers.get(definition.name)
    declared = server.declaration if server else None
    if declared == (definition if definition.expected_replicas else None):
        return Applied(Kind.SERVER, definition.name, Change.UNCHANGED)
    _declare(state, definition)
    return Applied(Kind.SERVER, definition.name, Change.CHANGED if declared else Change.CREATED)


def _declare(state: State, definition: ServerDefinition) -> None:
    name = definition.name
    server = state.fleet.server(name)
    if definition.expected_replicas:
        server.declaration = definition
        state.outcome.writes[Kind.SERVER, name] = ServerRecord(definition)
        state.note(Kind.SERVER, name, "Declared", f"expected replicas: {definition.expected_replicas}")
    else:
        server.declaration = state.outcome.writes[Kind.SERVER, name] = None
        state.note(Kind.SERVER, name, "Withdrawn", "no longer declared")
    _reshaped(state, server)


def is_deletable(state: State, name: str) -> bool:
    server = state.fleet.servers.get(name)
    if server and server.replicas and not server.declaration:
        raise Conflict(f"server {name} is not declared: it exists while its agents run, so drain and stop them")
    return server is not None


def delete(state: State, name: str) -> None:
    server = state.fleet.servers[name]
    if not server.replicas:
        for ordinal in list(server.cordons):
            set_cordon(state, server, ordinal, Admission.OPEN)
    _declare(state, ServerDefinition(name, expected_replicas=0))


def admit(state: State, event: Admit) -> None:
    _check_admit(state, event)
    server = state.fleet.server(event.server)
    reopens_all = event.ordinal is None and event.admission is Admission.OPEN
    for ordinal in list(server.cordons) if reopens_all else [event.ordinal]:
        # A cordon must not halt a drain that is under way.
        if not (event.admission is Admission.CORDONED and ordinal in server.cordons):
            set_cordon(state, server, ordinal, event.admission)
    for replica in server.replicas.values():
        update_admission(state, replica)
    state.note(
        Kind.SERVER, server.name, event.admission.title(), f"{_label(server.name, event.ordinal)} is {event.admission}"
    )
    _reshaped(state, server)


def set_cordon(state: State, server: Server, ordinal: int | None, admission: Admission) -> None:
    key = ("cordon", _label(server.name, ordinal))
    if admission is Admission.OPEN:
        server.cordons.pop(ordinal, None)
        state.outcome.writes[key] = None
    else:
        server.cordons[ordinal] = admission
        state.outcome.writes[key] = CordonRecord(server.name, ordinal, admission)


def update_admission(state: State, replica: Replica) -> None:
    before, replica.admission = replica.admission, admission_of(replica)
    if replica.admission is before:
        return
    if Admission.DRAINING in (before, replica.admission):
        for copy in replica.copies.values():
            state.revisit(copy.version)
    if replica.admission is Admission.OPEN:
        put_to_use(state, replica)
    state.jobs.queue.stale = True
    state.fleet.reasons.clear()
    state.outcome.servers[replica.id.server] = None


def admission_of(replica: Replica) -> Admission:
    cordons = replica.server.cordons
    applying = (cordons.get(None), cordons.get(replica.id.ordinal))
    if replica.leaving or Admission.DRAINING in applying:
        return Admission.DRAINING
    return Admission.CORDONED if any(applying) else Admission.OPEN


def put_to_use(state: State, replica: Replica) -> None:
    ledger.room_freed(state, replica)
    moves.offer_copies_to(state, replica)
    for version in state.waiting.for_a_replica_like(replica):
        state.revisit(version)


def reword_waits(state: State) -> None:
    """The set of servers changed, and with it the reasons that name them."""
    state.waits_reworded = False
    for version in state.waiting:
        state.announce(version)
    for job in state.jobs.queue.shapes:
        state.outcome.jobs[job.name] = job


def _reshaped(state: State, server: Server) -> None:
    state.outcome.servers[server.name] = None
    state.fleet.prune(server)
    state.waits_reworded = True


def _check_admit(state: State, event: Admit) -> None:
    server = state.fleet.servers.get(event.server)
    if event.ordinal is None:
        awaited = state.recovery.awaited if state.recovery else ()
        if server is None and not any(replica.server == event.server for replica in awaited):
            raise Unknown(Kind.SERVER, event.server)
    elif (replica := ReplicaId(event.server, event.ordinal)) not in state.known_replicas:
        if server is None or event.ordinal not in server.cordons:
            raise Unknown("replica", str(replica))
    elif event.admission is Admission.OPEN and server and None in server.cordons:
        raise Conflict(f"all of {event.server} is {server.cordons[None]}: uncordon the server, not one replica")


def _label(server: str, ordinal: int | None) -> str:
    return server if ordinal is None else f"{server}/{ordinal}"
