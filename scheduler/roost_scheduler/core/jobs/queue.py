"""Gives room to waiting jobs: the most important first, and among equals the oldest."""

import heapq
from bisect import insort

from roost_scheduler.core.definitions import Kind, WorkerGroup, Workshop
from roost_scheduler.core.displacement import displace
from roost_scheduler.core.jobs import gangs, workers
from roost_scheduler.core.jobs.objects import Job, Shape, Worker
from roost_scheduler.core.placement.resources import Demand, Room, worker_demand
from roost_scheduler.core.servers.objects import Replica, power_of, standing_of
from roost_scheduler.core.state import State


def first_groups(job: Job) -> list[WorkerGroup]:
    """A group for each rank that an attempt starts with. An elastic job starts at its minimum."""
    groups, elastic = job.definition.groups, job.definition.elastic
    return [groups[0]] * elastic.min_workers if elastic else [group for group in groups for _ in range(group.count)]


def missing_groups(job: Job) -> list[WorkerGroup]:
    """An elastic job grows one worker at a time."""
    if not job.gang:
        return first_groups(job)
    return [job.definition.groups[0]] if len(job.gang) < job.run.count else []


def join(state: State, job: Job) -> None:
    queue, shape = state.jobs.queue, _shape(job, missing_groups(job))
    if queue.shapes.get(job) != shape:
        leave(state, job)
        queue.shapes[job] = shape
        insort(queue.lines.setdefault(shape, []), job, key=lambda each: each.run.serial)
        queue.stale = True


def keep_turn(state: State, job: Job) -> None:
    """Between two attempts, younger jobs do not get the room that it is about to need again."""
    queue, shape = state.jobs.queue, _shape(job, first_groups(job))
    if queue.returning.get(job) != shape:
        leave(state, job)
        queue.returning[job] = shape


def leave(state: State, job: Job) -> None:
    queue = state.jobs.queue
    queue.returning.pop(job, None)
    if shape := queue.shapes.pop(job, None):
        queue.lines[shape].remove(job)
        if not queue.lines[shape]:
            del queue.lines[shape]
    if job in queue.holders:
        queue.holders.remove(job)
        queue.stale = True


def serve(state: State) -> None:
    queue = state.jobs.queue
    queue.stale, queue.holders = False, []
    saved: list[gangs.Spot] = []
    turns = [_turn(line[0], shape) for shape, line in queue.lines.items()]
    turns += [_turn(job, shape) for job, shape in queue.returning.items()]
    heapq.heapify(turns)
    while turns:
        *_, job, shape = heapq.heappop(turns)
        rooms = _less_saved(gangs.rooms_for(state.fleet, shape[1]), saved)
        if job in state.jobs.stale:  # It was preempted a moment ago, and has yet to say what it wants now.
            queue.stale = True
        elif job in queue.shapes and _try(state, job, shape[1], rooms):
            if line := queue.lines.get(shape):
                heapq.heappush(turns, _turn(line[0], shape))
        elif job in queue.returning or not job.gang:
            saved += _save_room(state, job, shape[1], rooms)


def _save_room(state: State, job: Job, demands: tuple[Demand, ...], rooms: dict[Replica, Room]) -> list[gangs.Spot]:
    """Otherwise a stream of small jobs would take each bit of room before there was enough for a large one."""
    plan = gangs.plan(demands, rooms) if job in state.jobs.queue.returning else None
    if (plan is None or plan.unmet) and (plan := gangs.plan(demands, gangs.without_workers(rooms))).unmet:
        return []
    state.jobs.queue.holders.append(job)
    return list(plan.spots.values())


def _shape(job: Job, groups: list[WorkerGroup]) -> Shape:
    return power_of(job.definition.priority), tuple(map(worker_demand, groups))


def _turn(job: Job, shape: Shape) -> tuple[int, int, Job, Shape]:
    return -shape[0], job.run.serial, job, shape


def _less_saved(rooms: dict[Replica, Room], saved: list[gangs.Spot]) -> dict[Replica, Room]:
    for replica, booking in saved:
        if replica in rooms:
            rooms[replica] = rooms[replica].less(booking)
    return rooms


def _try(state: State, job: Job, demands: tuple[Demand, ...], rooms: dict[Replica, Room]) -> bool:
    priority, lost_on = job.definition.priority, job.run.lost_on
    plan = gangs.plan(demands, {replica: room for replica, room in rooms.items() if replica.id not in lost_on})
    if plan.unmet and lost_on:
        plan = gangs.plan(demands, rooms)
    if plan.unmet:
        # An elastic job's extra workers stand no higher than a model that may sleep, and so page none out.
        power = standing_of(priority, may_be_paged_out=True) if job.gang else power_of(priority)
        plan = gangs.plan_by_force(job, power, demands, rooms)
    if plan.unmet:
        return False
    _hire(state, job, plan)
    displace(state, plan.victims, f"job {job.name} (priority {priority})")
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
