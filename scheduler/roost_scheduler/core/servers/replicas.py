"""Replicas that join, leave and drain."""

from msgspec.structs import replace

from roost_common import limits
from roost_common.words import count, size
from roost_scheduler.core.definitions import Kind, ReplicaId
from roost_scheduler.core.events import Hello
from roost_scheduler.core.jobs import workers
from roost_scheduler.core.models import adoption, caches, copies
from roost_scheduler.core.models.objects import COMING, LOADED, WITHDRAWN, Copy
from roost_scheduler.core.outcome import OverLimit
from roost_scheduler.core.placement.resources import whole
from roost_scheduler.core.records import ReplicaRecord
from roost_scheduler.core.servers import pools
from roost_scheduler.core.servers.objects import Replica
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import absences

KNOWN_REPLICAS = 2 * limits.REPLICAS


def in_session(state: State, replica_id: ReplicaId, session: int) -> Replica | None:
    """None if the stream that speaks has been replaced, or has ended."""
    replica = state.fleet.replicas.get(replica_id)
    return replica if replica and replica.session == session else None


def join(state: State, hello: Hello) -> None:
    if displaced := state.fleet.replicas.get(hello.replica):
        state.outcome.displaced.append(displaced.session)
        _remove(state, displaced)
    elif len(state.fleet.replicas) >= limits.REPLICAS:
        raise OverLimit(f"{limits.REPLICAS} replicas are connected, which is the limit")
    absences.end(state, hello.replica)

    server = state.fleet.server(hello.replica.server)
    replica = Replica(hello.replica, hello.session, hello.profile, server, whole(hello.profile))
    replica.admission = pools.admission_of(replica)
    state.fleet.add(replica)
    known = state.known_replicas.get(replica.id)
    adoption.take_stock(state, replica, hello.holdings, trusted=known is None or known.era < state.era)
    caches.take_stock(state, replica, hello.cached)
    workers.take_stock(state, replica, hello.workers)
    _remember(state, ReplicaRecord(replica.id, state.era, connected=True))

    pools.put_to_use(state, replica)
    if state.recovery and replica.id in state.recovery.awaited:  # It never left: a restart must move nothing.
        del state.moves.newcomers[replica]
    if len(server.replicas) == 1:
        state.waits_reworded = True
    state.outcome.servers[server.name] = None
    holding = count(len(hello.holdings), "copy", "copies")
    state.note(Kind.SERVER, server.name, "Connected", f"{replica.id}: {size(hello.profile.memory)}, holding {holding}")
    if state.recovery:
        state.recovery.awaited.discard(replica.id)
        if not state.recovery.awaited:
            end_recovery(state)


def disconnect(state: State, replica: Replica) -> None:
    serving = {copy.version: copy.address for copy in replica.copies.values() if copy.phase is LOADED}
    _remove(state, replica)
    if serving and not replica.leaving:
        absences.begin(state, replica.id, serving)
    if not (state.recovery and replica.id in state.recovery.awaited):
        _mark_absent(state, replica.id)
    if not replica.server.replicas:
        state.waits_reworded = True
    message = f"{replica.id} left with {count(len(serving), 'copy', 'copies')}"
    state.note(Kind.SERVER, replica.id.server, "Disconnected", message, warning=bool(serving))


def end_recovery(state: State, _: object = None) -> None:
    if (recovery := state.recovery) is None:
        return
    state.timers.cancel(recovery)
    state.recovery = None
    for replica_id in sorted(recovery.awaited - state.fleet.replicas.keys()):
        _mark_absent(state, replica_id)
    for version in recovery.held:
        state.revisit(version)
    for absence in state.absences.values():
        for version in absence.versions:
            state.revisit(version)


def start_leaving(state: State, replica: Replica) -> None:
    replica.leaving = True
    state.leaving[replica] = None
    pools.update_admission(state, replica)
    state.note(Kind.SERVER, replica.id.server, "Leaving", f"{replica.id} is draining before it stops")


def finish_drains(state: State) -> None:
    """Lets each leaving agent go once nothing more can be done for its models."""
    for replica in [each for each in state.leaving if not any(is_moving(state, copy) for copy in each.copies.values())]:
        del state.leaving[replica]
        state.outcome.drained[replica.session] = not replica.loaded


def is_moving(state: State, copy: Copy) -> bool:
    """Whether a copy on a draining replica will soon be rid of its traffic."""
    if copy.phase is not LOADED:
        return copy.phase is WITHDRAWN
    model = state.models.get(copy.version.name)
    if model is None or model.name in state.stale or state.is_held(copy.version):
        return True
    return any(other.phase in COMING and not other.failures for each in model.versions for other in each.copies)


def _remove(state: State, replica: Replica) -> None:
    for copy in replica.copies.values():
        copies.detach(state, copy)
        state.revisit(copy.version)
    for seat in list(replica.seats.values()):
        workers.lose_touch(state, seat.worker)
    state.fleet.remove(replica)
    state.moves.newcomers.pop(replica, None)
    state.clearing.pop(replica, None)
    state.jobs.queue.stale = True
    state.waiting.replica_left(replica)
    state.leaving.pop(replica, None)
    state.outcome.orders.pop(replica.session, None)
    state.outcome.worker_orders.pop(replica.session, None)
    state.outcome.servers[replica.id.server] = None


def _mark_absent(state: State, replica_id: ReplicaId) -> None:
    if record := state.known_replicas.get(replica_id):
        _remember(state, replace(record, connected=False))


def _remember(state: State, record: ReplicaRecord) -> None:
    known = state.known_replicas
    if known.pop(record.replica, None) != record:
        state.outcome.writes["replica", str(record.replica)] = record
    known[record.replica] = record
    if len(known) > KNOWN_REPLICAS:
        longest_absent = next(replica_id for replica_id in known if replica_id not in state.fleet.replicas)
        del known[longest_absent]
        state.outcome.writes["replica", str(longest_absent)] = None
