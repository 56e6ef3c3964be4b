"""The page of one model or job. It is made from the API's own messages, so it says and hides what they do."""

from itertools import islice
from typing import Any

from roost_proto import control_pb2, jobs_pb2, scheduler_pb2
from roost_scheduler.api import jobs, statuses
from roost_scheduler.core.definitions import Kind
from roost_scheduler.core.state import State
from roost_scheduler.web.census import Census, Entry

ROWS = 50
REPLICAS_OF_A_SERVER = 8

Json = dict[str, Any]


def of_model(census: Census, name: str) -> Json:
    explanation = statuses.explanation(census.state, name)
    return _shared(census.state, Kind.MODEL, name, explanation, census.models.entries.get(name)) | {
        "versions": [_version(version) for version in explanation.status.versions[:ROWS]],
        "copies": [_copy(copy) for copy in explanation.copies[:ROWS]],
        "total": len(explanation.copies),
    }


def of_job(census: Census, name: str) -> Json:
    explanation = jobs.explanation(census.state, name)
    job = explanation.job
    return _shared(census.state, Kind.JOB, name, explanation, census.jobs.entries.get(name)) | {
        "state": jobs_pb2.JobStatus.State.Name(job.state),
        "reason": job.reason,
        "run": job.run,
        "attempt": job.attempt,
        "failures": job.failures,
        "ready": job.active,
        "wanted": job.wanted,
        "started": job.start_time.seconds,
        "finished": job.completion_time.seconds,
        "workers": [_worker(worker) for worker in job.workers[:ROWS]],
        "total": len(job.workers),
    }


def _shared(
    state: State, kind: Kind, name: str, explanation: control_pb2.Explanation, entry: Entry[Any] | None
) -> Json:
    notes = (note for note in reversed(state.history) if note.name == name and note.kind is kind)
    return {
        "servers": [_fit(server) for server in explanation.servers[:ROWS]],
        "retry": explanation.next_retry.seconds,
        "events": list(islice(notes, ROWS)),
        "sizes": entry.sizes if entry else [],
        "traffic": entry.traffic.loads(state.now) if entry and entry.traffic else [],
    }


def _fit(server: control_pb2.ServerFit) -> Json:
    shown = server.replicas[:REPLICAS_OF_A_SERVER]
    replicas = [{"name": f"{server.server}/{each.replica}", "fits": each.fits, "reason": each.reason} for each in shown]
    summary = {"name": server.server, "fits": server.fits, "reason": server.reason}
    return summary | {"replicas": replicas, "total": len(server.replicas)}


def _version(version: scheduler_pb2.ModelVersionStatus) -> Json:
    spec = version.modelDefn.modelSpec
    return {
        "number": version.version,
        "state": scheduler_pb2.ModelStatus.ModelState.Name(version.state.state),
        "reason": version.state.reason,
        "since": version.state.lastChangeTimestamp.seconds,
        "ready": version.state.availableReplicas,
        "wanted": version.wantedReplicas,
        "traffic": version.trafficPercent,
        "memory": version.bookedMemoryBytes,
        "uri": spec.uri,
        "requirements": list(spec.requirements),
    }


def _copy(copy: control_pb2.CopyDetail) -> Json:
    return {
        "version": copy.version,
        "replica": f"{copy.server}/{copy.replica}",
        "state": scheduler_pb2.ModelReplicaStatus.ModelReplicaState.Name(copy.status.state),
        "since": copy.status.lastChangeTimestamp.seconds,
        "gpus": list(copy.gpus),
        "reason": copy.status.reason,
        "details": copy.details,
    }


def _worker(worker: jobs_pb2.WorkerStatus) -> Json:
    return {
        "rank": worker.rank,
        "group": worker.group,
        "replica": f"{worker.server}/{worker.replica}",
        "state": worker.state,
        "reason": worker.reason,
    }
