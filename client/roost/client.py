"""The client: everything that the CLI can do, from Python."""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from roost import applying, files, outcomes, refreshes, removals, waits
from roost.connection import Connection, Deadline, File, OutageListener, tls_settings
from roost.errors import InvalidRequest
from roost.kinds import Kind
from roost.observer import Observer
from roost.patience import WAIT_SECONDS, Allowance, Patience
from roost.references import checked, replica_selector
from roost.results import (
    Applied,
    Check,
    DrainProgress,
    Plan,
    Removal,
    UploadProgress,
)
from roost.statuses import ModelStatus, Status
from roost.tensors import as_request
from roost_common import limits
from roost_common.addresses import DEFAULT_SCHEDULER
from roost_proto import control_pb2 as pb

if TYPE_CHECKING:
    from roost.inference import Inference
    from roost.manifests.reader import Manifests, ManifestSource

    Source: TypeAlias = ManifestSource | Manifests

Report: TypeAlias = Callable[[list[Applied]], object]
Uploading: TypeAlias = Callable[[UploadProgress], object]


class Client(Observer):
    """A connection to a Roost cluster. A setting that is not given comes from its ROOST_* variable, or its default.

    `scheduler` is HOST:PORT, or several with commas between. Without a token, the one in `state_dir` is used.
    `on_outage` is called when something that waits without end loses the scheduler, and starts to try again.
    """

    def __init__(
        self,
        scheduler: str | None = None,
        *,
        token: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        gateway: str | None = None,
        tls_ca: File | None = None,
        tls_cert: File | None = None,
        tls_key: File | None = None,
        on_outage: OutageListener | None = None,
    ) -> None:
        state_dir = state_dir or os.environ.get("ROOST_STATE_DIR")
        connection = Connection(
            scheduler or os.environ.get("ROOST_SCHEDULER") or DEFAULT_SCHEDULER,
            token or os.environ.get("ROOST_TOKEN"),
            Path(state_dir) if state_dir else None,
            tls_settings(tls_ca, tls_cert, tls_key),
            on_outage,
        )
        super().__init__(connection)
        self._gateway = gateway or os.environ.get("ROOST_GATEWAY")
        self._inference: Inference | None = None

    def close(self) -> None:
        self._connection.close()
        if self._inference:
            self._inference.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Changing what is wanted

    def apply(
        self,
        *sources: "Source",
        dry_run: bool = False,
        rerun: bool = False,
        timeout: Patience = "auto",
        uploading: Uploading | None = None,
        applied: Report | None = None,
    ) -> list[Applied]:
        """Creates or updates everything in the files, folders, streams or dicts, or on any error nothing.

        It uploads each relative `storageUri`, and gives a new version to each model whose URI holds new content.
        A field that has no effect is named in a UserWarning. With `rerun`, each job starts a fresh run.
        `applied` gets the results even if CheckFailed follows.
        """
        manifests = applying.read(sources)
        if dry_run:
            return _reported(list(self.plan(manifests, rerun=rerun).results), applied)
        results = applying.apply(
            self._connection, manifests, rerun=rerun, allowance=Allowance(timeout), uploading=uploading
        )
        return _reported(results, applied)

    def plan(self, *sources: "Source", rerun: bool = False) -> Plan:
        """Where `apply` would put each model and job, and what it would evict. Changes and uploads nothing."""
        return applying.plan(self._connection, applying.read(sources), rerun=rerun)

    def apply_and_wait(
        self,
        *sources: "Source",
        rerun: bool = False,
        timeout: Patience = "auto",
        uploading: Uploading | None = None,
        applied: Report | None = None,
        progress: waits.Progress | None = None,
    ) -> list[Status]:
        """`apply`, then `wait`. Unlike the two, it cannot miss the outcome of a job that its TTL removes at once."""
        manifests, allowance = applying.read(sources), Allowance(timeout)
        may_vanish = any(each.definition.job.HasField("ttl_seconds") for each in manifests.objects)
        with outcomes.lookout(self._connection) if may_vanish else nullcontext() as lookout:
            results = applying.apply(self._connection, manifests, rerun=rerun, allowance=allowance, uploading=uploading)
            return self._wait(_reported(results, applied), allowance, applied, progress, lookout)

    def refresh(
        self,
        *models: str,
        wait: bool = False,
        timeout: Patience = "auto",
        applied: Report | None = None,
        progress: waits.Progress | None = None,
    ) -> list[Applied]:
        """Gives a new version to each model whose URI holds new content, and tries again any load that failed."""
        names = list(dict.fromkeys(checked(Kind.MODEL, name) for name in models))
        found = {status.name: status for status in self._models.some(names)}
        statuses = [found.get(name) or self.model(name) for name in names]
        unchanged = [Applied(Kind.MODEL, each.name, "unchanged", each.version) for each in statuses]
        uris, allowance = {each.name: each.uri for each in statuses}, Allowance(timeout)
        results = _reported(refreshes.check(self._connection, unchanged, allowance.deadline, uris), applied)
        if wait:
            results = self._see_through(results, allowance, applied, progress)
            self._wait(results, allowance, None, progress, None)
        return results

    def delete(self, kind: str, *names: str) -> None:
        """Deletes all the objects, or if one is unknown none. For a server, it withdraws the declaration."""
        removals.by_name(self._connection, Kind.parse(kind), names)

    def delete_manifests(self, *sources: "Source", dry_run: bool = False) -> list[Removal]:
        """Deletes those of the manifests' objects that exist, or none if one is in another namespace."""
        return self._remove(removals.described_by(self._feeds, applying.read(sources)), dry_run)

    def prune(self, *sources: "Source", selector: str, dry_run: bool = False) -> list[Removal]:
        """Deletes what has the selector's labels and is not in the manifests, in the namespaces that they name."""
        wanted = removals.prune_selector(selector)
        return self._remove(removals.left_out_of(self._feeds, applying.read(sources), wanted), dry_run)

    def _remove(self, objects: list[Removal], dry_run: bool) -> list[Removal]:
        if not dry_run:
            removals.remove(self._connection, objects)
        return objects

    def scale(self, model: str, replicas: int) -> Applied:
        if not 0 <= replicas <= limits.REPLICAS:
            raise InvalidRequest(f"replicas must be from 0 to {limits.REPLICAS}, not {replicas}")
        request = pb.ScaleRequest(model=checked(Kind.MODEL, model), replicas=replicas)
        return Applied.of(self._connection.call(lambda stubs: stubs.control.Scale, request), scaled=True)

    def rollback(self, model: str) -> Applied:
        """Applies, as a new version, the spec and the content that served before the newest."""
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

        By default it waits five minutes for models and experiments, and without end for jobs. It first makes
        each check for new content that is owed.
        """
        return self._wait(
            [applied] if isinstance(applied, Applied) else list(applied), Allowance(timeout), None, progress, None
        )

    def _wait(
        self,
        results: list[Applied],
        allowance: Allowance,
        changed: Report | None,
        progress: waits.Progress | None,
        lookout: outcomes.Lookout | None,
    ) -> list[Status]:
        results, deadline = self._see_through(results, allowance, changed, progress), allowance.deadline
        models, experiments, jobs = (
            {each.name: each for each in results if each.kind is kind}
            for kind in (Kind.MODEL, Kind.EXPERIMENT, Kind.JOB)
        )

        def has_rolled_out(status: ModelStatus) -> bool:
            return waits.has_rolled_out(status, models[status.name])

        return [
            *waits.until(self._models, models, has_rolled_out, deadline, progress),
            *waits.until(self._experiments, experiments, waits.is_active, deadline, progress),
            *outcomes.until_succeeded(self._jobs, jobs, allowance.for_jobs, progress, lookout),
        ]

    def _see_through(
        self, results: list[Applied], allowance: Allowance, changed: Report | None, progress: waits.Progress | None
    ) -> list[Applied]:
        owed = [each for each in results if each.is_check_owed]
        made = {
            each.label: each for each in refreshes.see_through(self._connection, owed, allowance.deadline, progress)
        }
        if changed and (news := [each for each in made.values() if each.check is Check.NEW_CONTENT]):
            changed(news)
        return [made.get(each.label, each) for each in results]

    def wait_deleted(
        self, kind: str, *names: str, timeout: float | None = WAIT_SECONDS, progress: waits.Progress | None = None
    ) -> None:
        """Returns once the deletes have ended. Only a model's or a job's takes any time."""
        if (known := Kind.parse(kind)) in (Kind.MODEL, Kind.JOB):
            waits.until_deleted(self._models if known is Kind.MODEL else self._jobs, names, Deadline(timeout), progress)

    # Inference

    def infer(self, model: str, data: object, *, timeout: float = WAIT_SECONDS) -> dict[str, Any]:
        """Takes an Open Inference Protocol request, or rows, and returns that protocol's reply.

        `NAME.experiment` names an experiment.
        """
        from roost.inference import Inference

        checked(Kind.MODEL, model.removesuffix(".experiment"))
        self._inference = self._inference or Inference(
            self._connection, self._gateway, os.environ.get("ROOST_GATEWAY_KEY")
        )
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


def _reported(results: list[Applied], applied: Report | None) -> list[Applied]:
    if applied:
        applied(results)
    refreshes.raise_failures(results)
    return results
