"""The client: everything that the CLI can do, from Python."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from roost import feeds, files, waits
from roost.connection import Connection, Deadline
from roost.errors import InvalidRequest, ManifestError, NotFound
from roost.kinds import Kind
from roost.references import checked, reference, replica_selector
from roost.results import Applied, DrainProgress, Event, Explanation
from roost.statuses import ExperimentStatus, ModelStatus, ServerStatus, Status
from roost.tensors import as_request
from roost_common import limits
from roost_common.addresses import DEFAULT_SCHEDULER
from roost_proto import control_pb2 as pb

if TYPE_CHECKING:
    from roost.inference import Inference
    from roost.manifests.reader import Manifests, ManifestSource

WAIT_SECONDS = 300
_ABOUT_ONE_OBJECT = re.compile(r"objects\[(?P<index>\d+)\]: (?P<problem>.*)", re.DOTALL)


class Client:
    """A connection to a Roost cluster. A setting that is not given comes from its ROOST_* variable, or its default.

    `scheduler` is HOST:PORT, or several with commas between. Without a token, the one in `state_dir` is used.
    """

    def __init__(
        self,
        scheduler: str | None = None,
        *,
        token: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        gateway: str | None = None,
    ) -> None:
        state_dir = state_dir or os.environ.get("ROOST_STATE_DIR")
        self._connection = Connection(
            scheduler or os.environ.get("ROOST_SCHEDULER") or DEFAULT_SCHEDULER,
            token or os.environ.get("ROOST_TOKEN"),
            Path(state_dir) if state_dir else None,
        )
        self._gateway = gateway or os.environ.get("ROOST_GATEWAY")
        self._inference: Inference | None = None
        self._models = feeds.Models(self._connection)
        self._servers = feeds.Servers(self._connection)
        self._experiments = feeds.Experiments(self._connection)
        self._feeds: dict[Kind, feeds.Feed[Status]] = {
            Kind.MODEL: self._models,
            Kind.SERVER: self._servers,
            Kind.EXPERIMENT: self._experiments,
        }

    def close(self) -> None:
        self._connection.close()
        if self._inference:
            self._inference.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Changing what is wanted

    def apply(self, *sources: "ManifestSource", dry_run: bool = False) -> list[Applied]:
        """Creates or updates everything in the files, folders, streams or dicts, or on any error nothing.

        A field that has no effect is named in a UserWarning.
        """
        import warnings

        from roost.manifests.reader import read_manifests

        manifests = read_manifests(*sources)
        for warning in manifests.warnings:
            warnings.warn(warning, stacklevel=2)
        return self.apply_manifests(manifests, dry_run=dry_run)

    def apply_manifests(self, manifests: "Manifests", *, dry_run: bool = False) -> list[Applied]:
        """`apply`, for what `read_manifests` returned."""
        request = pb.ApplyRequest(objects=[each.definition for each in manifests.objects], dry_run=dry_run)
        try:
            response = self._connection.call(lambda stubs: stubs.control.Apply, request)
        except (InvalidRequest, NotFound) as error:
            if not (match := _ABOUT_ONE_OBJECT.fullmatch(str(error))):
                raise
            culprit = manifests.objects[int(match["index"])]
            raise ManifestError(f"{culprit.place}: {culprit.label}: {match['problem']}") from None
        return list(map(Applied.of, response.results))

    def delete(self, kind: str, *names: str) -> None:
        """Deletes all the objects, or if one is unknown none. For a server, it withdraws the declaration."""
        request = pb.DeleteRequest(objects=[reference(Kind.parse(kind), name) for name in dict.fromkeys(names)])
        try:
            self._connection.call(lambda stubs: stubs.control.Delete, request)
        except (InvalidRequest, NotFound) as error:
            raise type(error)(_ABOUT_ONE_OBJECT.sub(r"\g<problem>", str(error))) from None

    def scale(self, model: str, replicas: int) -> Applied:
        if not 0 <= replicas <= limits.REPLICAS:
            raise InvalidRequest(f"replicas must be from 0 to {limits.REPLICAS}, not {replicas}")
        request = pb.ScaleRequest(model=checked(Kind.MODEL, model), replicas=replicas)
        return Applied.of(self._connection.call(lambda stubs: stubs.control.Scale, request))

    def rollback(self, model: str) -> Applied:
        """Applies, as a new version, the spec that served before the newest."""
        request = pb.RollbackRequest(model=checked(Kind.MODEL, model))
        return Applied.of(self._connection.call_once(lambda stubs: stubs.control.Rollback, request))

    # Waiting

    def wait(
        self,
        applied: Applied | Iterable[Applied],
        *,
        timeout: float | None = WAIT_SECONDS,
        progress: waits.Progress | None = None,
    ) -> list[Status]:
        """Returns once only the applied version of each model takes traffic, and each experiment is active."""
        results = [applied] if isinstance(applied, Applied) else list(applied)
        versions = {each.name: each.version for each in results if each.kind is Kind.MODEL}
        experiments = [each.name for each in results if each.kind is Kind.EXPERIMENT]
        deadline = Deadline(timeout)

        def has_rolled_out(status: ModelStatus) -> bool:
            return waits.has_rolled_out(status, versions[status.name])

        return [
            *waits.until(self._models, versions, has_rolled_out, deadline, progress),
            *waits.until(self._experiments, experiments, waits.is_active, deadline, progress),
        ]

    def wait_deleted(
        self, kind: str, *names: str, timeout: float | None = WAIT_SECONDS, progress: waits.Progress | None = None
    ) -> None:
        """Returns once the deletes have ended. Only a model's takes any time."""
        if Kind.parse(kind) is Kind.MODEL:
            waits.until_deleted(self._models, names, Deadline(timeout), progress)

    # Looking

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

    def get(self, kind: str, name: str | None = None) -> list[Status]:
        """The named object of any kind, or all of that kind."""
        feed = self._feeds[known := Kind.parse(kind)]
        return feed.all() if name is None else [feed.one(checked(known, name))]

    def watch(self, kind: str, name: str | None = None) -> Iterator[list[Status]]:
        """What `get` returns, and then without end each status that changes."""
        first = self.get(kind, name)
        yield first
        seen = {status.name: status for status in first}
        for status in self._feeds[Kind.parse(kind)].changes([name] if name else [], Deadline(None)):
            if seen.get(status.name) != status:
                seen[status.name] = status
                yield [status]

    def explain(self, model: str) -> Explanation:
        """Where a model is, and how each server suits it."""
        request = pb.ExplainRequest(model=checked(Kind.MODEL, model))
        return Explanation.of(self._connection.call(lambda stubs: stubs.control.Explain, request))

    def events(self, kind: str | None = None, name: str | None = None) -> list[Event]:
        """Recent history, oldest first: of everything, of one kind, or of one object."""
        request = pb.GetEventsRequest(object=reference(Kind.parse(kind), name) if kind else None)
        return list(map(Event.of, self._connection.call(lambda stubs: stubs.control.GetEvents, request).events))

    def infer(self, model: str, data: object, *, timeout: float = WAIT_SECONDS) -> dict[str, Any]:
        """Takes an Open Inference Protocol request, or rows, and returns that protocol's reply.

        `NAME.experiment` names an experiment.
        """
        from roost.inference import Inference

        checked(Kind.MODEL, model.removesuffix(".experiment"))
        self._inference = self._inference or Inference(self._connection, self._gateway)
        return self._inference.send(model, as_request(data), timeout)

    # Operating. A target is a server, `pool`, or one replica, `pool/0`.

    def cordon(self, target: str) -> None:
        self._connection.call(lambda stubs: stubs.control.Cordon, replica_selector(target))

    def uncordon(self, target: str) -> None:
        self._connection.call(lambda stubs: stubs.control.Uncordon, replica_selector(target))

    def drain(
        self,
        target: str,
        *,
        timeout: float | None = WAIT_SECONDS,
        progress: Callable[[DrainProgress], object] | None = None,
    ) -> None:
        """Cordons the target and returns once it is empty. After TimedOut the drain goes on, until `uncordon`."""
        waits.until_drained(self._connection, target, Deadline(timeout), progress)

    def backup(self, file: str | os.PathLike[str]) -> int:
        """Writes a consistent copy of the scheduler's store, and returns its size."""
        chunks = self._connection.stream(lambda stubs: stubs.control.Backup, pb.BackupRequest(), timeout=None)
        return files.write_privately(Path(file), (chunk.data for chunk in chunks))
