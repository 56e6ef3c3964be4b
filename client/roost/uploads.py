"""Sends the artifacts that manifests name on this disk, unless the scheduler has them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from roost.connection import Connection, Deadline
from roost.errors import InvalidRequest, ManifestError
from roost.manifests.nodes import Place
from roost.manifests.reader import Manifests
from roost.packing import Package, PackingError
from roost.patience import within
from roost.results import UploadProgress
from roost_common.errors import RoostError
from roost_proto import artifacts_pb2 as pb
from roost_proto.artifacts_pb2_grpc import ArtifactsStub

# Well within the time for which the scheduler keeps an upload that no model uses yet.
RENEW_SECONDS = 30

Packed: TypeAlias = dict[Path, tuple[Package, Place]]


def pack(manifests: Manifests) -> Packed:
    """Each path once, with the first place that names it."""
    packed: Packed = {}
    for artifact in (each.artifact for each in manifests.objects):
        if artifact and artifact.path not in packed:
            with _blaming(artifact.place):
                packed[artifact.path] = Package(artifact.path), artifact.place
    return packed


class Uploader:
    def __init__(self, connection: Connection, packed: Packed, progress: Callable[[UploadProgress], object] | None):
        self._connection, self._progress = connection, progress
        self._by_digest = {package.digest: (package, place) for package, place in packed.values()}
        self._sent = self._total = 0
        self._asked_at = 0.0

    def run(self) -> None:
        missing = [self._by_digest[digest] for digest in self._missing()]
        self._total = sum(package.size for package, _ in missing)
        for package, place in missing:
            with _blaming(place):
                self._send(package)
            self._sent += package.size

    def _missing(self) -> list[str]:
        """Asking also makes the scheduler keep those that it has for longer."""
        self._asked_at = time.monotonic()
        request = pb.Digests(digests=self._by_digest)
        return list(self._connection.call(lambda stubs: ArtifactsStub(stubs.channel).Missing, request).digests)

    def _send(self, package: Package) -> None:
        problems: list[PackingError] = []

        def chunks() -> Iterator[pb.UploadChunk]:
            try:
                yield from self._chunks(package)
            except PackingError as problem:  # gRPC would log it and lose it. The scheduler drops a short upload.
                problems.append(problem)

        # Each scheduler that is tried gets the chunks from the first.
        upload = within(Deadline(None), lambda stubs: ArtifactsStub(stubs.channel).Upload)
        try:
            self._connection.call(lambda stubs: lambda fresh, **options: upload(stubs)(fresh(), **options), chunks)
        except InvalidRequest as refusal:
            raise problems[0] if problems else PackingError(f"cannot be uploaded: {refusal}") from None

    def _chunks(self, package: Package) -> Iterator[pb.UploadChunk]:
        sent = self._sent
        for data in package.pieces():
            if self._progress:
                self._progress(UploadProgress(sent + len(data), self._total))
            yield pb.UploadChunk(digest=package.digest, size=package.size, data=data)
            sent += len(data)
            if time.monotonic() > self._asked_at + RENEW_SECONDS:
                with suppress(RoostError):
                    self._missing()


@contextmanager
def _blaming(place: Place) -> Iterator[None]:
    try:
        yield
    except PackingError as error:
        raise ManifestError(f"{place}: spec.storageUri {error}") from None
