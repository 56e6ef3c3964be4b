"""What must come about once the faults stop."""

from roost_scheduler.core.definitions import Admission, Kind, RestartPolicy
from roost_scheduler.core.events import Admit, Delete, Wake
from roost_scheduler.core.jobs import status as job_status
from roost_scheduler.core.jobs.objects import RESERVED
from roost_scheduler.core.models import status
from roost_scheduler.core.models.objects import LOADED, ModelState
from tests.simulation.agents import GONE

LONGEST_BACKOFF = 300


def check(world):
    world.faulty = False
    world.tell("the faults stop")
    for agent in world.agents:
        agent.is_hung = False
        if not agent.stream or agent.stream.is_leaving:  # A needless hello would hide a change that was forgotten.
            agent.connect()
    for gateway in world.gateways:
        if not gateway.is_connected:
            gateway.connect()
    _rest(world, LONGEST_BACKOFF + 30)
    _check_settled(world)
    _check_steady_load_moves_nothing(world)
    _check_jobs_end(world)
    _check_nothing_is_left(world)


def _work_off(world):
    """Everyone does what they have to, and no time passes."""
    for _ in range(2000):
        world.pass_time(0)
        if not any([_act(agent) for agent in world.agents] + [_relay(gateway) for gateway in world.gateways]):
            return
    raise AssertionError("the cluster never comes to rest")


def _act(agent):
    stream, workshop = agent.stream, agent.workshop
    stopping = [process for process in workshop.running if process.told_to_stop]
    is_busy = bool(stream.to_agent or stream.to_scheduler or agent.work or stopping)
    for process in stopping:
        workshop.end(process, code=143)
    while stream.to_agent:
        agent.take_order()
    while agent.work:
        agent.do_work()
    while stream.to_scheduler:
        agent.deliver()
    return is_busy


def _relay(gateway):
    is_busy = bool(gateway.unapplied or gateway.finishing)
    gateway.catch_up()
    return is_busy


def _rest(world, seconds):
    end = world.now + seconds
    _work_off(world)
    while world.now < end:
        world.pass_time(min(end, world.deadline or end) - world.now)
        _work_off(world)


def _check_settled(world):
    state = world.state
    for agent in world.agents:
        replica = state.fleet.replicas[agent.id]
        wanted = {key for key, copy in replica.copies.items() if copy.phase is LOADED}
        assert set(agent.loaded) == wanted, f"{agent.id} holds {sorted(agent.loaded)}, and should hold {sorted(wanted)}"
        assert {process.start.worker for process in agent.workshop.running} == set(replica.seats)
        for copy in replica.copies.values():
            assert copy.version.wanted, f"{copy.version.key} is left on {agent.id}"
            assert copy.phase is LOADED or copy.failures, f"{copy.version.key} is stuck on {agent.id}: {copy.phase}"
    for model in state.models.values():
        assert not model.deleted, f"deleting {model.name} does not end"
        for version in model.versions:
            assert len(version.loaded) <= version.wanted, f"{model.name} has too many copies"
            _check_does_not_fit(state, model, version)
        now = status.status_of(state, model, model.newest)
        assert now.state is not ModelState.PROGRESSING, f"{model.name} is stuck: {now.reason}"
    for gateway in world.gateways:
        assert gateway.table == state.routing.table
    for job, (_, demands) in state.jobs.queue.shapes.items():
        assert job_status.reason_for(state, job), f"job {job.name} waits, and gives no reason"
        if state.jobs.queue.holders[:1] in ([], [job]):
            places = sum(_workers_that_fit(replica, demands[0]) for replica in state.fleet.replicas.values())
            assert places < len(demands), f"job {job.name} waits, and there is room for it"
    for job in state.jobs.by_name.values():
        assert not job.deleted, f"deleting job {job.name} does not end"
        assert all(worker.stage is not RESERVED for worker in job.gang), f"job {job.name} never starts its workers"
        assert not job.is_active or job.gang or job in state.jobs.queue.shapes, f"job {job.name} is stuck"


def _check_does_not_fit(state, model, version):
    """Shares no code with placement."""
    staying = [copy.replica for copy in version.loaded if copy.replica.admission is not Admission.DRAINING]
    for server in state.fleet.servers.values():
        have = max((sum(each.server is other for each in staying) for other in state.fleet.servers.values()), default=0)
        for may_evict in (False, True):
            could = sum(each in staying or _copy_fits(each, version, may_evict) for each in server.replicas.values())
            could = min(could, version.wanted)
            is_of_use = could >= version.minimum or (version is model.live and not may_evict)
            has_failed = version.setbacks > 0
            assert not (could > have and is_of_use and not (may_evict and has_failed)), (
                f"{model.name} {version.number} has {have} copies, and {server.name} could hold {could}"
            )


def _copy_fits(replica, version, may_evict):
    spec, deployment, profile = version.definition.spec, version.definition.deployment, replica.profile
    memory, gpus = profile.memory, list(profile.gpus)
    for occupant in replica.occupants:
        other = getattr(occupant, "version", None)
        if not (
            may_evict
            and other
            and other.name != version.name
            and other.definition.deployment.priority < deployment.priority
        ):
            memory -= occupant.booking.memory
            for device, amount in occupant.booking.gpus:
                gpus[device] -= amount
    free_gpus = sum(free >= (spec.gpu_memory or total) for free, total in zip(gpus, profile.gpus, strict=True))
    return (
        replica.admission is Admission.OPEN
        and not (version.key in replica.copies and replica.copies[version.key].error == GONE)
        and (spec.server == replica.id.server if spec.server else profile.shared)
        and set(spec.requirements) <= profile.capabilities
        and set(spec.selector) <= set(profile.labels.items())
        and (not deployment.spread_by or deployment.spread_by in profile.labels)
        and memory >= max(spec.memory, version.size, 2**20)
        and free_gpus >= (spec.gpus or spec.gpu_memory > 0)
    )


def _workers_that_fit(replica, demand):
    profile, room = replica.profile, replica.room
    if replica.admission is not Admission.OPEN or not (profile.shared and profile.workshop):
        return 0
    free_gpus = sum(free == total for free, total in zip(room.gpus, profile.gpus, strict=True))
    return max(
        0, min(room.memory // demand.memory, room.millicpus // demand.millicpus, free_gpus if demand.gpus else 99)
    )


def _check_steady_load_moves_nothing(world):
    if not world.gateways:
        return
    queues = {name: world.random.choice([0, 0.5, 2.1, 3.9, 9]) for name in world.users.models}
    busy = [name for name, queue in queues.items() if queue]
    world.tell("the load is steady", queues)
    for name in busy:
        world.submit(Wake(name))

    def orders_during(seconds):
        before = world.orders_sent
        for _ in range(0, seconds, 3):
            for gateway in world.gateways:
                gateway.report(lambda target: (queues[target.model], 0) if target.model in busy else None)
            _rest(world, 2.9)
        return world.orders_sent - before

    # A planner that has had to undo a decision waits up to an hour before the next, so it is asked to be quiet
    # only once it has been for a while.
    assert any(not orders_during(24) for _ in range(8)), "a steady load keeps causing moves"
    _check_settled(world)


def _check_jobs_end(world):
    state = world.state
    for job in list(state.jobs.by_name.values()):
        if job.definition.groups[0].restart_policy is RestartPolicy.ALWAYS:
            world.submit(Delete(((Kind.JOB, job.name),)))
    _work_off(world)
    for _ in range(30):
        if not (running := [(each.workshop, process) for each in world.agents for process in each.workshop.running]):
            break
        for workshop, process in running:
            workshop.end(process)
        _rest(world, 65)
    assert not running, "jobs whose workers all succeed keep running"
    _rest(world, 65)
    for job in state.jobs.by_name.values():
        assert not (job.run.result and job.definition.ttl_seconds is not None), f"job {job.name} does not expire"
        assert not job.is_active or job in state.jobs.queue.shapes, f"job {job.name} does not end"


def _check_nothing_is_left(world):
    state = world.state
    for name in list(world.users.promised):
        world.users.delete_model(name)
    for kind, names in ((Kind.JOB, state.jobs.by_name), (Kind.EXPERIMENT, state.experiments.by_name)):
        world.submit(Delete(tuple((kind, name) for name in names)))
    for server in state.fleet.servers:
        world.submit(Admit(server, None, Admission.OPEN))
    _rest(world, 70)
    jobs, routing = state.jobs, state.routing
    indexes = [state.models, state.timers, state.waiting, state.absences, state.unwatched, state.moves.waiters]
    indexes += [jobs.by_name, jobs.workers, jobs.queue.shapes, routing.table, routing.finishing]
    lasting = {("model", name) for name in state.tombstones}
    leftovers = {
        "in the core": [each for index in (*indexes, state.experiments.by_model) for each in index],
        "in the store": [key for key in world.store if key[0] not in ("replica", "gateway") and key not in lasting],
        "in the ledger": [each for replica in state.fleet.replicas.values() for each in replica.occupants],
        "on disks": [each for agent in world.agents for each in (*agent.cache, *agent.workshop.processes)],
        "in servers": [each for agent in world.agents for each in agent.loaded],
    }
    for place, left in leftovers.items():
        assert not left, f"left behind {place}: {left}"
