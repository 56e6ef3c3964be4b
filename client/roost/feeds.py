"""Statuses of every kind, as they are now and as they change."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from roost.connection import Connection, Deadline
from roost.errors import NotFound
from roost.statuses import ExperimentStatus, JobStatus, ModelStatus, ServerStatus, Status
from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb

S = TypeVar("S", bound=Status, covariant=True)
_SUBSCRIBER = "roost-client"
_ASKED_ONE_BY_ONE = 32


class Feed(ABC, Generic[S]):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def one(self, name: str) -> S:
        [status] = self._current(name)
        return status

    def all(self) -> list[S]:
        """Those that are not gone, by name."""
        return sorted(self._current(None), key=lambda status: status.name)

    def some(self, names: Sequence[str]) -> list[S]:
        """Those of the named that exist. Asking after a few does not cost a listing of thousands."""
        if len(names) > _ASKED_ONE_BY_ONE:
            wanted = set(names)
            return [status for status in self._current(None) if status.name in wanted]
        found = []
        for name in names:
            with suppress(NotFound):
                found.append(self.one(name))
        return found

    @abstractmethod
    def _current(self, name: str | None) -> list[S]: ...

    @abstractmethod
    def changes(self, names: Sequence[str], deadline: Deadline) -> Iterator[S]:
        """The named objects (with no names, all), then each change. After a restart everything comes again."""


class Models(Feed[ModelStatus]):
    def _current(self, name: str | None) -> list[ModelStatus]:
        request = control_pb2.GetModelsRequest(names=[name] if name else [])
        batches = self._connection.stream(lambda stubs: stubs.control.GetModels, request)
        return [ModelStatus.of(message) for batch in batches for message in batch.models]

    def changes(self, names: Sequence[str], deadline: Deadline) -> Iterator[ModelStatus]:
        request = control_pb2.GetModelsRequest(names=names, watch=True)
        for batch in self._connection.follow(lambda stubs: stubs.control.GetModels, request, deadline):
            yield from map(ModelStatus.of, batch.models)


class Servers(Feed[ServerStatus]):
    def _current(self, name: str | None) -> list[ServerStatus]:
        request = pb.ServerStatusRequest(subscriberName=_SUBSCRIBER, name=name)
        return list(map(ServerStatus.of, self._connection.stream(lambda stubs: stubs.models.ServerStatus, request)))

    def changes(self, names: Sequence[str], deadline: Deadline) -> Iterator[ServerStatus]:
        request = pb.ServerSubscriptionRequest(subscriberName=_SUBSCRIBER)
        messages = self._connection.follow(lambda stubs: stubs.models.SubscribeServerStatus, request, deadline)
        return _only(names, map(ServerStatus.of, messages))


class Experiments(Feed[ExperimentStatus]):
    def _current(self, name: str | None) -> list[ExperimentStatus]:
        request = pb.ExperimentStatusRequest(subscriberName=_SUBSCRIBER, name=name)
        messages = self._connection.stream(lambda stubs: stubs.models.ExperimentStatus, request)
        return list(map(ExperimentStatus.of, messages))

    def changes(self, names: Sequence[str], deadline: Deadline) -> Iterator[ExperimentStatus]:
        request = pb.ExperimentSubscriptionRequest(subscriberName=_SUBSCRIBER)
        messages = self._connection.follow(lambda stubs: stubs.models.SubscribeExperimentStatus, request, deadline)
        return _only(names, map(ExperimentStatus.of, messages))


class Jobs(Feed[JobStatus]):
    def _current(self, name: str | None) -> list[JobStatus]:
        request = control_pb2.GetJobsRequest(names=[name] if name else [])
        batches = self._connection.stream(lambda stubs: stubs.control.GetJobs, request)
        return [JobStatus.of(message) for batch in batches for message in batch.jobs]

    def changes(self, names: Sequence[str], deadline: Deadline) -> Iterator[JobStatus]:
        request = control_pb2.GetJobsRequest(names=names, watch=True)
        for batch in self._connection.follow(lambda stubs: stubs.control.GetJobs, request, deadline):
            yield from map(JobStatus.of, batch.jobs)


def _only(names: Sequence[str], statuses: Iterator[S]) -> Iterator[S]:
    wanted = set(names)
    return (status for status in statuses if not wanted or status.name in wanted)
