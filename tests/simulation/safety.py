"""What must hold after every batch, whatever has gone wrong."""

import re
from collections import Counter
from contextlib import contextmanager

from roost_common import limits
from roost_scheduler.core.events import Apply, Rollback
from roost_scheduler.core.jobs import storage
from roost_scheduler.core.jobs.objects import ENDED, STOPPING
from roost_scheduler.core.jobs.objects import RESERVED as UNSTARTED
from roost_scheduler.core.models import status
from roost_scheduler.core.models.objects import FAILED, LOADED, RESERVED, UNLOADING, WITHDRAWN, ModelState
from roost_scheduler.core.outcome import Start


class Watcher:
    def __init__(self, world):
        self.world = world
        self.deleted_at = {}
        self.routed = set()  # The copies that a gateway may have been given.

    def restarted(self):
        self.deleted_at, self.routed = {}, set()

    def frozen_for(self, seconds):
        self.deleted_at = {model: time + seconds for model, time in self.deleted_at.items()}

    @contextmanager
    def during(self, event):
        is_update = isinstance(event, (Apply, Rollback))
        serving = [model for model in self.world.state.models.values() if _serves(model)] if is_update else []
        yield
        for model in serving:
            awaits_agent = self.world.state.recovery and model.live and model.live.absences
            assert _serves(model) or awaits_agent or not _wants_copies(model), (
                f"an update gave up all that served of {model.name}"
            )

    def before_batch(self):
        return [
            (model, version, len(version.loaded), version is model.live and version.wanted)
            for model in self.world.state.models.values()
            for version in model.versions
            if version.copies and not version.retired
        ]

    def after_batch(self, before, outcome):
        state = self.world.state
        for replica in state.fleet.replicas.values():
            _check_ledger(replica)
            if replica.session in outcome.orders or replica.session in outcome.worker_orders:
                _check_not_overbooked(replica, outcome)
        for agent in self.world.agents:
            assert not agent.stream or agent.id in state.fleet.replicas, f"{agent.id} is connected, and was dropped"
        _check_indexes(state)
        _check_replacements_came_first(state, before, outcome)
        self._check_promises(state)
        self._check_routes(state)
        for model in state.models.values():
            if model.name in outcome.models:
                _check_reason(state, model)
                _check_switched_off(model)
                self._check_one_content(model)
        for job in outcome.jobs.values():
            self._check_job(state, job)
        assert len(state.tombstones) <= limits.TOMBSTONES
        assert len(self.world.store) <= 40, "the store grows without bound"

    def _check_promises(self, state):
        promised = self.world.users.promised
        assert promised.keys() <= state.models.keys(), f"models were lost: {promised.keys() - state.models.keys()}"
        for name, model in state.models.items():
            if model.deleted:
                assert name not in promised, f"{name} is being deleted, and nobody asked for that"
                assert state.now <= self.deleted_at.setdefault(model, state.now) + 30, f"deleting {name} does not end"
                continue
            assert name in promised, f"{name} was deleted, and has come back"
            version, definition = promised[name]
            record = self.world.store["model", name]
            stored = record.versions[-1]
            assert model.number == (record.number or stored.number) >= version, f"{name} should be at version {version}"
            assert model.number == version or model.newest.remark, f"{name} has a new version, and no reason"
            assert definition is None or model.newest.definition == stored.definition == definition

    def _check_one_content(self, model):
        for version in model.versions:
            for copy in version.loaded:
                agent = self.world.agents[copy.replica.id.ordinal]
                is_current = agent.stream and agent.stream.session == copy.replica.session
                if is_current and (content := agent.contents.get(version.key)):
                    assert content == version.content, f"the copies of {model.name} {version.number} differ"

    def _check_routes(self, state):
        for gateway in self.world.gateways:
            known = state.routing.gateways.get(gateway.name)
            gateway.is_written_off |= known is None or known.stuck
        routed = set()
        for replica in state.fleet.replicas.values():
            for (name, number), copy in replica.copies.items():
                if copy.phase is LOADED or copy.phase is WITHDRAWN:
                    routed.add(copy)
                elif copy.phase is UNLOADING and copy in self.routed:
                    problem = f"a route points at {name} {number} on {replica.id}, which was told to unload it"
                    assert not any(
                        (target.model, target.version) == (name, number) and copy.address in target.addresses
                        for route in state.routing.table.values()
                        for target in route.targets
                    ), problem
                    for gateway in self.world.gateways:
                        assert gateway.is_written_off or not gateway.routes_to(name, number, copy.address), problem
        self.routed = routed

    def _check_job(self, state, job):
        if state.jobs.by_name.get(job.name) is not job:
            return
        assert self.world.store["job", job.name] == storage.record_of(job), f"job {job.name} is not as it is stored"
        assert len(job.workers) <= 12, f"job {job.name} keeps ever more workers"
        if not job.definition.elastic:
            assert len(job.gang) in (0, job.run.count), f"job {job.name} has part of a gang"
        if job.definition.suspend and not job.run.result:
            assert all(worker.stage in (STOPPING, ENDED) for worker in job.workers), f"{job.name} runs while suspended"


def _serves(model):
    return any(version.wanted and version.loaded for version in model.versions)


def _wants_copies(model):
    return model.newest.wanted > 0


def _check_ledger(replica):
    memory, millicpus, gpus = replica.room
    gpus = list(gpus)
    by_standing = Counter()
    for occupant in replica.occupants:
        booking = occupant.booking
        if booking.memory:
            memory += booking.memory
            millicpus += booking.millicpus
            by_standing[occupant.standing] += booking.memory
            for device, amount in booking.gpus:
                gpus[device] += amount
    profile = replica.profile
    total = (profile.memory, profile.workshop.millicpus if profile.workshop else 0, profile.gpus)
    assert (memory, millicpus, tuple(gpus)) == total, f"the ledger of {replica.id} is not the sum of its occupants"
    assert dict(by_standing) == replica.memory_by_standing
    loaded = weight = promised = 0
    for key, copy in replica.copies.items():
        assert key == copy.version.key
        assert copy in copy.version.copies
        assert (copy.phase is FAILED) == (not copy.booking.memory), (
            f"{key} on {replica.id} is {copy.phase} with {copy.booking}"
        )
        loaded += copy.phase is LOADED
        promised += copy.phase is RESERVED
        weight += copy.weight
    promised += sum(seat.worker.stage is UNSTARTED for seat in replica.seats.values())
    assert (loaded, weight, promised) == (replica.loaded, replica.weight, len(replica.promised))


def _check_not_overbooked(replica, outcome):
    """A copy may turn out larger than was booked, but nothing is ever started where there is no room."""
    room = replica.room
    for occupant in replica.promised:
        room = room.plus(occupant.booking)
    started = [
        replica.copies.get((each.definition.name, each.version))
        for each in outcome.orders.get(replica.session, ())
        if each.load
    ]
    started += [
        replica.seats.get(each.worker)
        for each in outcome.worker_orders.get(replica.session, ())
        if isinstance(each, Start)
    ]
    for occupant in filter(None, started):
        assert room.covers(occupant.booking), f"{replica.id} is overbooked: {room}"


def _check_indexes(state):
    for server in state.fleet.servers.values():
        assert list(server.by_room) == sorted(replica.room_entry for replica in server.replicas.values())
    for model in state.models.values():
        for version in model.versions:
            for copy in version.copies:
                replica = state.fleet.replicas.get(copy.replica.id)
                assert replica is copy.replica, f"{model.name} keeps a copy on {copy.replica.id}, which has left"
                assert replica.copies[version.key] is copy
    for version in state.waiting:
        assert version in state.models[version.name].versions, f"a version of {version.name} waits, and is gone"


def _check_replacements_came_first(state, before, outcome):
    displaced = {note.name: note for note in outcome.notes if note.reason in ("Evicted", "PagedOut")}
    for model, version, loaded, was_live in before:
        if note := displaced.get(model.name):
            _check_eviction(model, note)
        elif not version.retired:
            if version.concession and version.wanted < min(loaded, version.count):
                assert loaded - version.wanted <= len(model.newest.loaded), f"{model.name} gave up too many copies"
            assert len(version.loaded) >= min(loaded, version.wanted), f"{model.name} lost a copy with no replacement"
        elif was_live and loaded and model.newest.wanted and version.wanted != version.count > 0:
            replacement = model.newest
            assert len(replacement.loaded) >= replacement.minimum, f"{model.name} was replaced by what cannot serve"


def _check_eviction(model, note):
    by = int(re.search(r"priority (-?\d+)", note.message)[1])
    assert any(
        version.definition.deployment.priority < by + version.pageable
        or (version.definition.deployment.recreate and f"model {model.name} " in note.message)
        for version in model.versions
    ), f"{model.name} was displaced by something no more important"


def _check_switched_off(model):
    deployment = model.newest.definition.deployment
    if not (deployment.replicas or deployment.autoscaling):
        assert not any(each.wanted for each in model.versions), f"{model.name} has replicas 0, and wants copies"


def _check_reason(state, model):
    assert not 0 < model.newest.wanted < model.newest.minimum, f"{model.name} wants fewer copies than its minimum"
    now = status.status_of(state, model, model.newest)
    assert now.reason or now.state in (ModelState.AVAILABLE, ModelState.SCALED_DOWN), f"{model.name} gives no reason"
    if now.state is ModelState.AVAILABLE and model.name not in state.stale:
        assert now.traffic_percent, f"{model.name} is available, and has no route"
