"""roost.v1.Artifacts: uploads from users, and downloads for agents."""

from collections.abc import AsyncIterator

from roost_common import limits
from roost_proto import artifacts_pb2 as pb
from roost_scheduler.api import peers, uploads, validation
from roost_scheduler.core.outcome import Invalid
from roost_scheduler.engine import Engine


class ArtifactService:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._uploads = engine, uploads.of(engine)

    async def Missing(self, request: pb.Digests) -> pb.Digests:
        validation.few_enough("digests", request.digests, limits.BATCH_OBJECTS)
        digests, shelf = map(uploads.checked_digest, request.digests), self._uploads.shelf
        return pb.Digests(digests=[digest for digest in digests if not shelf.renew(digest)])

    async def Upload(self, chunks: AsyncIterator[pb.UploadChunk]) -> pb.UploadResponse:
        if (first := await anext(chunks, None)) is None:
            raise Invalid("the upload has no chunks")

        async def pieces() -> AsyncIterator[bytes]:
            yield first.data
            async for chunk in chunks:
                yield chunk.data

        await self._uploads.shelf.receive(uploads.checked_digest(first.digest), first.size, pieces())
        return pb.UploadResponse()

    async def Download(self, request: pb.DownloadRequest) -> AsyncIterator[pb.DownloadChunk]:
        if request.upload:
            content = self._uploads.shelf.read(uploads.checked_digest(request.upload))
        else:
            content = peers.relay(self._engine, validation.name("model", request.model), request.fingerprint)
        async for data in content:
            yield pb.DownloadChunk(data=data)
