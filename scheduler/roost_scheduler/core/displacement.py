"""Takes room away from a copy or a worker, and leaves word of who wanted it."""

from collections.abc import Iterable

from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.jobs import workers
from roost_scheduler.core.jobs.objects import Job, Seat
from roost_scheduler.core.models import copies, scaling
from roost_scheduler.core.models.objects import WANTED, Copy
from roost_scheduler.core.servers.objects import Occupant
from roost_scheduler.core.state import State
from roost_scheduler.core.traffic import routing

REASONS = EVICTED, PAGED_OUT, PREEMPTED = "Evicted", "PagedOut", "Preempted"


def displace(state: State, victims: Iterable[Occupant], by: str) -> None:
    for victim in victims:
        if isinstance(victim, Copy):
            _displace_copy(state, victim, by)
        elif isinstance(victim, Seat) and victim.is_displaceable and victim.worker.job:
            _preempt(state, victim.worker.job, victim, by)


def _preempt(state: State, job: Job, seat: Seat, by: str) -> None:
    message = f"preempted on {seat.replica.id} by {by}"
    if seat.is_spare:
        message = f"the workers from rank {seat.worker.rank} on were {message}"
        while len(job.gang) > seat.worker.rank:
            workers.dismiss_last(state, job)
    else:
        workers.dismiss(state, job)
        job.run.interruption = message
    state.note(Kind.JOB, job.name, PREEMPTED, message, warning=True)


def _displace_copy(state: State, copy: Copy, by: str) -> None:
    version = copy.version
    model = state.models[version.name]
    copies.retire(state, copy)
    if version.pageable and version is model.live:
        version.count = sum(each.phase in WANTED for each in version.copies)
        scaling.restart_review(state, model)
        state.note(Kind.MODEL, model.name, PAGED_OUT, f"from {copy.replica.id}, to make room for {by}")
    else:
        version.displaced_by = f"evicted from {copy.replica.id} by {by}"
        state.note(
            Kind.MODEL, model.name, EVICTED, f"version {version.number} was {version.displaced_by}", warning=True
        )
    # The model may not be reconciled in this batch, and its route must not outlast the copy.
    routing.route_model(state, model)
    state.revisit(version)
