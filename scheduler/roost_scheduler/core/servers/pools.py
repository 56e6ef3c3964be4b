"""What users do to servers: declare, withdraw, cordon, drain."""

from roost_scheduler.core.definitions import Admission, Kind, ReplicaId, ServerDefinition
from roost_scheduler.core.events import Admit
from roost_scheduler.core.objects import Replica, Server
from roost_scheduler.core.outcome import Applied, Change, Conflict, Unknown
from roost_scheduler.core.records import CordonRecord, ServerRecord
from roost_scheduler.core.state import State


def preview(state: State, definition: ServerDefinition) -> Applied:
    server = state.fleet.servers.get(definition.name)
    declared = server.declaration if server else None
    if declared == (definition if definition.expected_replicas else None):
        return Applied(Kind.SERVER, definition.name, Change.UNCHANGED)
    return Applied(Kind.SERVER, definition.name, Change.CHANGED if declared else Change.CREATED)


def declare(state: State, definition: ServerDefinition) -> None:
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


def check_deletable(state: State, name: str) -> None:
    if (server := state.fleet.servers.get(name)) is None:
        raise Unknown(Kind.SERVER, name)
    if server.replicas and not server.declaration:
        raise Conflict(f"server {name} is not declared: it exists while its agents run, so drain and stop them")


def delete(state: State, name: str) -> None:
    server = state.fleet.servers[name]
    if not server.replicas:
        for ordinal in list(server.cordons):
            set_cordon(state, server, ordinal, Admission.OPEN)
    declare(state, ServerDefinition(name, expected_replicas=0))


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
        offer_to_waiters(state, replica)
    state.outcome.servers[replica.id.server] = 0


def admission_of(replica: Replica) -> Admission:
    cordons = replica.server.cordons
    applying = (cordons.get(None), cordons.get(replica.id.ordinal))
    if replica.leaving or Admission.DRAINING in applying:
        return Admission.DRAINING
    return Admission.CORDONED if any(applying) else Admission.OPEN


def offer_to_waiters(state: State, replica: Replica) -> None:
    for version in state.waiting.replica_opened(replica):
        state.revisit(version)


def reword_waits(state: State) -> None:
    """The set of servers changed, and with it the reasons that name them."""
    for version in state.waiting:
        state.announce(version)


def _reshaped(state: State, server: Server) -> None:
    state.outcome.servers[server.name] = 0
    state.fleet.prune(server)
    reword_waits(state)


def _check_admit(state: State, event: Admit) -> None:
    server = state.fleet.servers.get(event.server)
    if event.ordinal is None:
        if server is None:
            raise Unknown(Kind.SERVER, event.server)
    elif (replica := ReplicaId(event.server, event.ordinal)) not in state.known_replicas:
        if server is None or event.ordinal not in server.cordons:
            raise Unknown("replica", str(replica))
    elif event.admission is Admission.OPEN and server and None in server.cordons:
        raise Conflict(f"all of {event.server} is {server.cordons[None]}: uncordon the server, not one replica")


def _label(server: str, ordinal: int | None) -> str:
    return server if ordinal is None else f"{server}/{ordinal}"
