"""The half of the client that only looks."""

from collections.abc import Callable, Iterator

from roost import feeds
from roost.connection import Connection, Deadline
from roost.kinds import Kind
from roost.labels import Selector
from roost.logs import LogLine, followed, lines_of
from roost.references import checked, reference
from roost.results import Event, Explanation, JobExplanation
from roost.statuses import ExperimentStatus, JobStatus, ModelStatus, ServerStatus, Status
from roost_proto import control_pb2 as pb


class Observer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._models = feeds.Models(self._connection)
        self._servers = feeds.Servers(self._connection)
        self._experiments = feeds.Experiments(self._connection)
        self._jobs = feeds.Jobs(self._connection)
        self._feeds: dict[Kind, feeds.Feed[Status]] = {
            Kind.MODEL: self._models,
            Kind.SERVER: self._servers,
            Kind.EXPERIMENT: self._experiments,
            Kind.JOB: self._jobs,
        }

    def model(self, name: str) -> ModelStatus:
        return self._models.one(checked(Kind.MODEL, name))

    def models(self) -> list[ModelStatus]:
        return self._models.all()

    def server(self, name: str) -> ServerStatus:
        return self._servers.one(checked(Kind.SERVER, name))

    def servers(self) -> list[ServerStatus]:
        return self._servers.all()

    def experiment(self, name: str) -> ExperimentStatus:
        return self._experiments.one(checked(Kind.EXPERIMENT, name))

    def experiments(self) -> list[ExperimentStatus]:
        return self._experiments.all()

    def job(self, name: str) -> JobStatus:
        return self._jobs.one(checked(Kind.JOB, name))

    def jobs(self) -> list[JobStatus]:
        return self._jobs.all()

    def get(self, kind: str, name: str | None = None, *, selector: str | None = None) -> list[Status]:
        """The named object of any kind, or all of that kind. A selector keeps only those with its labels."""
        feed, is_selected = self._feeds[known := Kind.parse(kind)], _selecting(selector)
        return list(filter(is_selected, feed.all() if name is None else [feed.one(checked(known, name))]))

    def watch(self, kind: str, name: str | None = None, *, selector: str | None = None) -> Iterator[list[Status]]:
        """What `get` returns, and then without end each status that changes."""
        first, is_selected = self.get(kind, name, selector=selector), _selecting(selector)
        yield first
        seen = {status.name: status for status in first}
        for status in self._feeds[Kind.parse(kind)].changes([name] if name else [], Deadline(None)):
            if not (is_selected(status) or status.name in seen):
                continue
            if seen.get(status.name) != status:
                seen[status.name] = status
                yield [status]
            # Objects come and go without end, and this was the last word of this one.
            if status.has_ended or not is_selected(status):
                del seen[status.name]

    def explain(self, model: str) -> Explanation:
        """Where a model is, and how each server suits it."""
        request = pb.ExplainRequest(model=checked(Kind.MODEL, model))
        return Explanation.of(self._connection.call(lambda stubs: stubs.control.Explain, request))

    def explain_job(self, job: str) -> JobExplanation:
        request = pb.ExplainRequest(job=checked(Kind.JOB, job))
        return JobExplanation.of(self._connection.call(lambda stubs: stubs.control.Explain, request))

    def logs(self, name: str, *, kind: str = "job", follow: bool = False) -> Iterator[list[LogLine]]:
        """The output of a job's latest attempt, a model or a server, some lines at a time.

        Following, it goes on until the job ends or the model is deleted.
        """
        request = pb.LogsRequest(object=reference(Kind.parse(kind), name))
        if follow:
            self.get(kind, name)  # Patience is for what goes away, not for what was never there.
            return lines_of(followed(self._connection, request.object))
        return lines_of(self._connection.stream(lambda stubs: stubs.control.Logs, request, timeout=None))

    def events(self, kind: str | None = None, name: str | None = None) -> list[Event]:
        """Recent history, oldest first: of everything, of one kind, or of one object."""
        request = pb.GetEventsRequest(object=reference(Kind.parse(kind), name) if kind else None)
        return list(map(Event.of, self._connection.call(lambda stubs: stubs.control.GetEvents, request).events))


def _selecting(selector: str | None) -> Callable[[Status], bool]:
    wanted = None if selector is None else Selector(selector)
    return lambda status: wanted is None or wanted.matches(status.labels)
