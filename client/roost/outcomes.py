"""Waiting for jobs to end, even those that their TTL removes before anyone can ask."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from roost import waits
from roost.connection import Connection, Deadline
from roost.errors import NotFound, Unavailable, WaitFailed
from roost.feeds import Jobs
from roost.results import Applied
from roost.statuses import JobState, JobStatus
from roost_proto import control_pb2 as pb


class Lookout:
    """A watch on all jobs that began before an apply. It is read only if a job turns out to be gone."""

    def __init__(self, earlier: list[JobStatus], batches: Iterator[pb.JobBatch]) -> None:
        self._earlier = {job.name: job.start_time for job in earlier}
        self._batches = batches
        self._finished: dict[str, JobStatus] = {}

    def last_word(self, job: Applied) -> JobStatus | None:
        with suppress(Unavailable):
            while not self._has_seen_end(job) and (batch := next(self._batches, None)) is not None:
                statuses = map(JobStatus.of, batch.jobs)
                self._finished |= {each.name: each for each in statuses if each.gone or each.has_finished}
        return self._finished[job.name] if self._has_seen_end(job) else None

    def _has_seen_end(self, job: Applied) -> bool:
        """The end of an earlier run, or of an earlier job of this name, does not count."""
        if (status := self._finished.get(job.name)) is None or status.run < job.version:
            return False
        return job.change != "created" or status.start_time != self._earlier.get(job.name)


@contextmanager
def lookout(connection: Connection) -> Iterator[Lookout]:
    earlier = Jobs(connection).all()
    request = pb.GetJobsRequest(watch=True)
    with closing(connection.stream(lambda stubs: stubs.control.GetJobs, request, timeout=None)) as batches:
        next(batches, None)  # The scheduler is watching from here on.
        yield Lookout(earlier, batches)


def until_succeeded(
    feed: Jobs,
    jobs: Mapping[str, Applied],
    deadline: Deadline,
    progress: waits.Progress | None,
    watch: Lookout | None,
) -> list[JobStatus]:
    done: dict[str, JobStatus] = {}

    def has_succeeded(status: JobStatus) -> bool:
        if _has_succeeded(status, jobs[status.name].version):
            done[status.name] = status
        return status.name in done

    while pending := [name for name in jobs if name not in done]:
        try:
            waits.until(feed, pending, has_succeeded, deadline, progress)
        except NotFound:
            for name in sorted(jobs.keys() - done.keys() - {status.name for status in feed.all()}):
                status = watch.last_word(jobs[name]) if watch else None
                if status is None or not has_succeeded(status):
                    raise WaitFailed(f"job/{name} was removed unseen; its events say how it ended") from None
                if progress:
                    progress(status)
    return list(done.values())


def _has_succeeded(status: JobStatus, run: int) -> bool:
    if status.run != run:
        raise WaitFailed(f"{status.label}: run {run} was replaced by run {status.run}")
    if status.state is JobState.FAILED:
        raise WaitFailed(f"{status.label} is {status.summary}")
    if status.deleted and not status.has_finished:
        raise WaitFailed(f"{status.label} was deleted before it finished")
    return status.has_finished
