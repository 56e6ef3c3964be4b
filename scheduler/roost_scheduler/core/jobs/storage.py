"""A job as a record, and back. Unlike copies, workers are stored: one must never be started twice."""

from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.jobs import workers
from roost_scheduler.core.jobs.objects import ENDED, Job, JobState, Run, Worker
from roost_scheduler.core.jobs.status import state_of
from roost_scheduler.core.records import JobRecord, RunRecord, WorkerRecord
from roost_scheduler.core.state import State


def store(state: State, job: Job) -> None:
    record = record_of(job)
    if record != job.stored:
        job.stored = state.outcome.writes[Kind.JOB, job.name] = record


def record_of(job: Job) -> JobRecord:
    run = RunRecord(**{name: getattr(job.run, name) for name in RunRecord.__struct_fields__})
    return JobRecord(job.definition, run, _records(job.gang), _records(job.former), job.deleted)


def restore(state: State, record: JobRecord) -> None:
    run = Run(serial=next(state.serials), **{name: getattr(record.run, name) for name in RunRecord.__struct_fields__})
    run.result = JobState(run.result) if run.result else None
    job = state.jobs.by_name[record.definition.name] = Job(
        record.definition, run, deleted=record.deleted, stored=record
    )
    job.gang, job.former = ([_worker(job, each) for each in stored] for stored in (record.gang, record.former))
    job.noted = state_of(job)
    for worker in job.workers:
        workers.enrol(state, worker)
        if worker.stage is not ENDED:
            workers.lose_touch(state, worker)
    state.jobs.stale[job] = None


def _records(members: list[Worker]) -> tuple[WorkerRecord, ...]:
    fields = WorkerRecord.__struct_fields__
    return tuple(WorkerRecord(**{name: getattr(worker, name) for name in fields}) for worker in members)


def _worker(job: Job, record: WorkerRecord) -> Worker:
    return Worker(job=job, **{name: getattr(record, name) for name in WorkerRecord.__struct_fields__})
