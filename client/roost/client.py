"""The client: everything that the CLI can do, from Python."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from roost import applying, feeds, files, outcomes, waits
from roost.connection import Connection, Deadline
from roost.errors import InvalidRequest, NotFound
from roost.kinds import Kind
from roost.logs import LogLine, lines_of
from roost.references import checked, reference, replica_selector
from roost.results import Applied, DrainProgress, Event, Explanation, JobExplanation, Plan
from roost.statuses import ExperimentStatus, JobStatus, ModelStatus, ServerStatus, Status
from roost.tensors import as_request
from roost_common import limits
from roost_common.addresses import DEFAULT_SCHEDULER
from roost_proto import control_pb2 as pb

if TYPE_CHECKING:
    from roost.inference import Inference
    from roost.manifests.reader import Manifests, ManifestSource

    Source: TypeAlias = ManifestSource | Manifests

WAIT_SECONDS = 300
Patience: TypeAlias = float | Literal["auto"] | None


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
        self._jobs = feeds.Jobs(self._connection)
        self._feeds: dict[Kind, feeds.Feed[Status]] = {
            Kind.MODEL: self._models,
            Kind.SERVER: self._servers,
            Kind.EXPERIMENT: self._experiments,
            Kind.JOB: self._jobs,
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

    def apply(self, *sources: "Source", dry_run: bool = False, rerun: bool = False) -> list[Applied]:
        """Creates or updates everything in the files, folders, streams or dicts, or on any error nothing.

        A field that has no effect is named in a UserWarning. With `rerun`, each job starts a fresh run.
        """
        return self.apply_manifests(applying.read(sources), dry_run=dry_run, rerun=rerun)

    def apply_manifests(self, manifests: "Manifests", *, dry_run: bool = False, rerun: bool = False) -> list[Applied]:
        """`apply`, for what `read_manifests` returned."""
        return list(map(Applied.of, applying.send(self._connection, manifests, dry_run=dry_run, rerun=rerun).results))

    def plan(self, *sources: "Source", rerun: bool = False) -> Plan:
        """Where `apply` would put each model and job, and what it would evict. Changes nothing."""
        return Plan.of(applying.send(self._connection, applying.read(sources), dry_run=True, rerun=rerun))

    def apply_and_wait(
        self,
        *sources: "Source",
        rerun: bool = False,
        timeout: Patience = "auto",
        applied: Callable[[list[Applied]], object] | None = None,
        progress: waits.Progress | None = None,
    ) -> list[Status]:
        """`apply`, then `wait`. Unlike the two, it cannot miss the outcome of a job that its TTL removes at once."""
        manifests = applying.read(sources)
        may_vanish = any(each.definition.job.HasField("ttl_seconds") for each in manifests.objects)
        with outcomes.lookout(self._connection) if may_vanish else nullcontext() as lookout:
            results = self.apply_manifests(manifests, rerun=rerun)
            if applied:
                applied(results)
            return self._wait(results, timeout, progress, lookout)

    def delete(self, kind: str, *names: str) -> None:
        """Deletes all the objects, or if one is unknown none. For a server, it withdraws the declaration."""
        request = pb.DeleteRequest(objects=[reference(Kind.parse(kind), name) for name in dict.fromkeys(names)])
        try:
            self._connection.call(lambda stubs: stubs.control.Delete, request)
        except (InvalidRequest, NotFound) as error:
            raise type(error)(applying.ABOUT_ONE_OBJECT.sub(r"\g<problem>", str(error))) from None

    def scale(self, model: str, replicas: int) -> Applied:
        if not 0 <= replicas <= limits.REPLICAS:
            raise InvalidRequest(f"replicas must be from 0 to {limits.REPLICAS}, not {replicas}")
        request = pb.ScaleRequest(model=checked(Kind.MODEL, model), replicas=replicas)
        return Applied.of(self._connection.call(lambda stubs: stubs.control.Scale, request), scaled=True)

    def rollback(self, model: str) -> Applied:
        """Applies, as a new version, the spec that served before the newest."""
        request = pb.RollbackRequest(model=checked(Kind.MODEL, model))
        return Applied.of(self._connection.call_once(lambda stubs: stubs.control.Rollback, request))

    def suspend(self, job: str) -> Applied:
        """Stops the job's workers and releases their room, until `resume`."""
        return self._set_suspended(job, suspend=True)

    def resume(self, job: str) -> Applied:
        return self._set_suspended(job, suspend=False)

    def _set_suspended(self, job: str, *, suspend: bool) -> Applied:
        request = pb.SuspendRequest(job=checked(Kind.JOB, job), suspend=suspend)
        return Applied.of(self._connection.call(lambda stubs: stubs.control.Suspend, request))

    # Waiting

    def wait(
        self,
        applied: Applied | Iterable[Applied],
        *,
        timeout: Patience = "auto",
        progress: waits.Progress | None = None,
    ) -> list[Status]:
        """Returns once each model's applied version has all traffic, each experiment is active and each job succeeded.

        By default it waits five minutes for models and experiments, and without end for jobs.
        """
        return self._wait([applied] if isinstance(applied, Applied) else list(applied), timeout, progress, None)

    def _wait(
        self,
        results: list[Applied],
        timeout: Patience,
        progress: waits.Progress | None,
        lookout: outcomes.Lookout | None,
    ) -> list[Status]:
        models, experiments, jobs = (
            {each.name: each for each in results if each.kind is kind}
            for kind in (Kind.MODEL, Kind.EXPERIMENT, Kind.JOB)
        )
        deadline = Deadline(WAIT_SECONDS if timeout == "auto" else timeout)
        job_deadline = Deadline(None) if timeout == "auto" else deadline

        def has_rolled_out(status: ModelStatus) -> bool:
            return waits.has_rolled_out(status, models[status.name])

        return [
            *waits.until(self._models, models, has_rolled_out, deadline, progress),
            *waits.until(self._experiments, experiments, waits.is_active, deadline, progress),
            *outcomes.until_succeeded(self._jobs, jobs, job_deadline, progress, lookout),
        ]

    def wait_deleted(
        self, kind: str, *names: str, timeout: float | None = WAIT_SECONDS, progress: waits.Progress | None = None
    ) -> None:
        """Returns once the deletes have ended. Only a model's or a job's takes any time."""
        if (known := Kind.parse(kind)) in (Kind.MODEL, Kind.JOB):
            waits.until_deleted(self._models if known is Kind.MODEL else self._jobs, names, Deadline(timeout), progress)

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

    def job(self, name: str) -> JobStatus:
        return self._jobs.one(checked(Kind.JOB, name))

    def jobs(self) -> list[JobStatus]:
        return self._jobs.all()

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
            if isinstance(status, JobStatus) and status.gone:
                del seen[status.name]  # Jobs come and go without end.

    def explain(self, model: str) -> Explanation:
        """Where a model is, and how each server suits it."""
        request = pb.ExplainRequest(model=checked(Kind.MODEL, model))
        return Explanation.of(self._connection.call(lambda stubs: stubs.control.Explain, request))

    def explain_job(self, job: str) -> JobExplanation:
        request = pb.ExplainRequest(job=checked(Kind.JOB, job))
        return JobExplanation.of(self._connection.call(lambda stubs: stubs.control.Explain, request))

    def logs(self, job: str, *, follow: bool = False) -> Iterator[list[LogLine]]:
        """The output of the job's latest attempt, some lines at a time. Following, it goes on until the job ends."""
        request = pb.LogsRequest(object=reference(Kind.JOB, job), follow=follow)
        return lines_of(self._connection.stream(lambda stubs: stubs.control.Logs, request, timeout=None))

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
