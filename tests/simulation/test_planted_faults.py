"""The simulator is only worth what it catches. Each case puts one fault into the core, and expects to be found out."""

import inspect

import pytest

from roost_scheduler.core.jobs import runs, workers
from roost_scheduler.core.models import catalog, copies, handover, reports, rollout, scaling, staffing
from roost_scheduler.core.placement import ledger
from roost_scheduler.core.servers import pools, replicas
from roost_scheduler.core.traffic import gateways
from tests.simulation.run import SimulationFailed, simulate

FAULTS = {
    "a delete waits for a replica that does not answer": (
        catalog.delete,
        "state.timers.set(model, state.now + DELETE_PATIENCE, rollout.end)",
        "pass",
    ),
    "a delete waits for an absent replica": (
        replicas._remove,
        "copies.detach(state, copy)",
        "copy.version.retired or copies.detach(state, copy)",
    ),
    "a failed copy is kept after a disconnect": (
        replicas._remove,
        "copies.detach(state, copy)",
        "copy.failures or copies.detach(state, copy)",
    ),
    "memory is not released": (copies.forget, "ledger.release(state, copy)", "pass"),
    "a stale report is accepted": (reports.on_report, " or report.ticket not in (None, copy.ticket)", ""),
    "a stream that was replaced is listened to": (replicas.in_session, " and replica.session == session", ""),
    "a delete is not stored": (
        catalog.delete,
        "state.outcome.writes[Kind.MODEL, name] = state.tombstones[name]",
        "pass",
    ),
    "a caller is answered before the model is stored": (rollout.store_unreconciled, "_store(state, model)", "pass"),
    "the old version goes before the new one serves": (
        handover.advance,
        "live is None or not live.wanted",
        "True",
    ),
    "a drained copy goes before its replacement serves": (staffing._shed, "[:unreplaced]", "[:0]"),
    "freed memory calls no waiter": (ledger.room_freed, "state.waiting.room_freed(replica)", "pass"),
    "a new replica calls no waiter": (pools.put_to_use, "state.revisit(version)", "pass"),
    "a failed load is not retried": (staffing._wait, "each > state.now", "False"),
    "a load starts before its room is clear": (copies.place, "replica.room.covers(copy.booking)", "True"),
    "a copy is unloaded before the gateways drop it": (gateways.publish, "min(reached,", "max(reached,"),
    "an equal is evicted": (staffing._with_clearings, "occupant.standing < power", "occupant.standing <= power"),
    "two copies of a version differ": (reports._on_loaded, "not version.has(report.content)", "False"),
    "a planner outlives its model": (scaling.update_planner, "state.unwatched.pop(model.name, None)", "pass"),
    "a worker is replaced before its lease lapses": (workers.lose_touch, "worker.lease + ", ""),
    "a job starts again before its last workers have gone": (
        runs._is_ready_for_workers,
        "all(worker.stage is ENDED for worker in job.former)",
        "True",
    ),
    "a finished job never expires": (runs._wind_down, "deadlines.append(run.finished_at + ttl)", "pass"),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_the_simulator_catches(fault, monkeypatch):
    function, right, wrong = FAULTS[fault]
    source = inspect.getsource(function)
    assert source.count(right) == 1, "the core has changed: plant this fault afresh"
    planted = {}
    exec(source.replace(right, wrong), function.__globals__, planted)
    monkeypatch.setattr(function, "__code__", planted[function.__name__].__code__)
    with pytest.raises(SimulationFailed) as caught:
        [simulate(seed, steps=1000) for seed in range(400)]
    print(f"{fault}: {str(caught.value).splitlines()[0]}")
