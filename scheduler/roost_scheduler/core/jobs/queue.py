"""Gives room to waiting jobs: the most important first, and among equals the oldest."""

import heapq
from bisect import insort

from roost_scheduler.core.definitions import Kind, WorkerGroup, Workshop
from roost_scheduler.core.displacement import displace
from roost_scheduler.core.jobs import gangs, workers
from roost_scheduler.core.jobs.objects import Job, Shape, Worker
from roost_scheduler.core.placement.resources import Room, worker_demand
from roost_scheduler.core.servers.objects import Replica, power_of
from roost_scheduler.core.state import State


def missing_groups(job: Job) -> list[WorkerGroup]:
    """A group for each rank that has no worker. An elastic job starts at its minimum and grows one by one."""
    groups = job.definition.groups
    if (elastic := job.definition.elastic) is None:
        return [] if job.gang else [group for group in groups for _ in range(group.count)]
    return [groups[0]] * (min(1, job.run.count - len(job.gang)) if job.gang else elastic.min_workers)


def join(state: State, job: Job) -> None:
    queue = state.jobs.queue
    shape = (power_of(job.definition.priority), tuple(map(worker_demand, missing_groups(job))))
    if queue.shapes.get(job) != shape:
        leave(state, job)
        queue.shapes[job] = shape
        insort(queue.lines.setdefault(shape, []), job, key=lambda each: each.run.serial)
        queue.stale = True


def leave(state: State, job: Job) -> None:
    queue = state.jobs.queue
    if shape := queue.shapes.pop(job, None):
        queue.lines[shape].remove(job)
        if not queue.lines[shape]:
            del queue.lines[shape]
        if queue.holder is job:
            queue.holder, queue.stale = None, True


def serve(state: State) -> None:
    queue = state.jobs.queue
    queue.stale, queue.holder = False, None
    saved: list[gangs.Spot] = []
    heads = [_head(state, shape) for shape in queue.lines]
    heapq.heapify(heads)
    while heads:
        *_, job, shape = heapq.heappop(heads)
        rooms = gangs.rooms_for(state.fleet, shape[1])
        if _try(state, job, shape, _less_saved(rooms, saved)):
            if shape in queue.lines:
                heapq.heappush(heads, _head(state, shape))
        # Otherwise a stream of small jobs would take each bit of room before there was enough for a large one.
        elif (
            not queue.holder
            and not job.gang
            and not (later := gangs.plan(shape[1], gangs.without_workers(rooms))).unmet
        ):
            queue.holder, saved = job, list(later.spots.values())
            state.outcome.jobs[job.name] = job


def _head(state: State, shape: Shape) -> tuple[int, int, Job, Shape]:
    job = state.jobs.queue.lines[shape][0]
    return -shape[0], job.run.serial, job, shape


def _less_saved(rooms: dict[Replica, Room], saved: list[gangs.Spot]) -> dict[Replica, Room]:
    rooms = dict(rooms)
    for replica, booking in saved:
        if replica in rooms:
            rooms[replica] = rooms[replica].less(booking)
    return rooms


def _try(state: State, job: Job, shape: Shape, rooms: dict[Replica, Room]) -> bool:
    if job in state.jobs.stale:  # It was preempted a moment ago, and no longer wants what it queued for.
        leave(state, job)
        return True
    _, demands = shape
    plan = gangs.plan(demands, rooms)
    # As with models, only what must run may page others out.
    if (
        plan.unmet
        and (
            plan := gangs.plan_by_force(
                job, power_of(job.definition.priority, may_page_out=not job.gang), demands, rooms
            )
        ).unmet
    ):
        return False
    _hire(state, job, plan)
    for victim in plan.victims:
        displace(state, victim, f"job {job.name} (priority {job.definition.priority})")
    return True


def _hire(state: State, job: Job, plan: gangs.Plan) -> None:
    if not job.gang:
        job.run.attempt += 1
    for position, group in enumerate(missing_groups(job)):
        replica, booking = plan.spots[position]
        workshop = replica.profile.workshop or Workshop()
        worker = Worker(
            next(state.tickets), job, len(job.gang), group, replica.id, workshop.machine, workshop.lease_seconds
        )
        worker.gpus = booking.devices
        job.gang.append(worker)
        workers.enrol(state, worker)
        workers.seat(state, worker, replica)
    leave(state, job)
    state.jobs.stale[job] = None
    where = ", ".join(dict.fromkeys(str(spot.replica.id) for spot in plan.spots.values()))
    state.note(Kind.JOB, job.name, "Placed", f"attempt {job.run.attempt}: on {where}")
