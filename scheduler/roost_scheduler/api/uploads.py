"""Uploads: kept in the store by their digest, for as long as a model needs them.

Each attempt writes its chunks under a key of its own, `DIGEST.NONCE`, so that two callers who send one digest
cannot spoil each other's bytes. The last chunk is numbered LAST. It is written last and deleted first, so a key
without it is debris, wherever a crash or a backup came in between.
"""

import asyncio
import functools
import hashlib
import re
import secrets
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import structlog

from roost_common import limits
from roost_common.words import size
from roost_scheduler.core.definitions import Definition, ModelDefinition
from roost_scheduler.core.models.objects import Model
from roost_scheduler.core.outcome import Conflict, Invalid, OverLimit, Rejected, Unknown
from roost_scheduler.engine import Engine
from roost_scheduler.engine.errors import Unavailable
from roost_scheduler.store.database import StoreError, UnusableStoreError
from roost_scheduler.store.store import CHUNK_BYTES

# How long an upload waits for its apply. A client that is still sending others asks after it more often than this.
GRACE_SECONDS = 120.0
BEAT_SECONDS = 1.0
LAST = 2**31
_MODELS_AT_ONCE = 1000
_DIGEST = re.compile(r"[0-9a-f]{64}")

log = structlog.get_logger()


class _Upload(NamedTuple):
    key: str
    chunks: int


class Shelf:
    """What the store holds. It is made afresh whenever the core is."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._state, self._store = engine, engine.state, engine.store
        self._uploads: dict[str, _Upload] = {}
        self._arrivals: OrderedDict[str, float] = OrderedDict()  # Those within their grace, oldest first.
        self._doubtful: set[str] = set()  # Those that have lost their last user, or their grace.
        self._debris: list[str] = []
        self._needs: dict[str, set[str]] = {}  # By model.
        self._users = Counter[str]()
        with _store_errors():
            listing = self._store.list_chunks()
        for key, numbers in listing.items():
            if numbers[-1] == LAST:
                self._shelve(_Upload(key, len(numbers)))
            else:
                self._debris.append(key)

    @property
    def is_current(self) -> bool:
        return self._engine.state is self._state

    def renew(self, digest: str) -> bool:
        """Says whether it is here, and if so begins its grace again."""
        if digest in self._uploads:
            self._arrivals[digest] = time.monotonic()
            self._arrivals.move_to_end(digest)
        return digest in self._uploads

    async def receive(self, digest: str, length: int, pieces: AsyncIterator[bytes]) -> None:
        if length > limits.UPLOAD_BYTES:
            raise OverLimit(f"the upload takes {size(length)}; the limit for one is {size(limits.UPLOAD_BYTES)}")
        key, number, hasher = f"{digest}.{secrets.token_hex(8)}", 0, hashlib.sha256()
        try:
            async for data, is_last in _chunks(pieces, length):
                hasher.update(data)
                if is_last and hasher.hexdigest() != digest:
                    raise Invalid(f"the upload's bytes have the digest {hasher.hexdigest()}, not {digest}")
                if not self.is_current:  # The next shelf takes what is written so far for debris.
                    raise Unavailable("the scheduler started over during the upload")
                with _store_errors():
                    self._store.put_chunk(key, LAST if is_last else number, data)
                number += 1
        except BaseException:
            self._debris += [key] if number else []
            raise
        self._shelve(_Upload(key, number))

    async def read(self, digest: str) -> AsyncIterator[bytes]:
        if (upload := self._uploads.get(digest)) is None:
            raise Unknown("upload", digest)
        for number in (*range(upload.chunks - 1), LAST):
            with _store_errors():
                try:
                    data = self._store.read_chunk(upload.key, number)
                except UnusableStoreError as error:
                    log.error("dropping a damaged upload, which the next apply sends again", reason=str(error))
                    data = None
            if data is None:
                if self._uploads.get(digest) is upload:
                    self._discard(digest)
                raise Unknown("upload", digest)
            yield data

    async def tend(self) -> None:
        """Removes what is not needed, in short steps. After a first count it looks only at models that change."""
        if not (self._uploads or self._debris):
            return
        everything = dict.fromkeys([*self._state.models, *self._needs], 0)
        with self._engine.every_model_change.subscribe(everything) as changes:
            while self.is_current:
                self._doubtful.update(self._past_grace())
                if changed := changes.take_now(_MODELS_AT_ONCE):
                    self._recount(changed)
                elif self._doubtful:  # Only now is every change counted.
                    self._discard_if_unused(self._doubtful.pop())
                elif self._debris:
                    self._delete_some()
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(BEAT_SECONDS):
                            self._recount(await changes.take(_MODELS_AT_ONCE))
                await asyncio.sleep(0)

    def _shelve(self, upload: _Upload) -> None:
        digest = upload.key.partition(".")[0]
        if self._uploads.setdefault(digest, upload) is not upload:
            self._debris.append(upload.key)
        self.renew(digest)

    def _recount(self, changed: list[tuple[str, int]]) -> None:
        for name, _ in changed:
            before, now = self._needs.pop(name, set()), _needed_by(self._state.models.get(name))
            if now:
                self._needs[name] = now
            self._users.update(now - before)
            for digest in before - now:
                self._users[digest] -= 1
                if not self._users[digest]:
                    del self._users[digest]
                    self._doubtful.add(digest)

    def _past_grace(self) -> Iterator[str]:
        while self._arrivals and next(iter(self._arrivals.values())) + GRACE_SECONDS < time.monotonic():
            yield self._arrivals.popitem(last=False)[0]

    def _discard_if_unused(self, digest: str) -> None:
        if digest in self._uploads and digest not in self._users and digest not in self._arrivals:
            self._discard(digest)

    def _discard(self, digest: str) -> None:
        self._debris.append(self._uploads.pop(digest).key)

    def _delete_some(self) -> None:
        if not self._store.delete_chunks(self._debris[-1]):
            self._debris.pop()


class Uploads:
    """Keeps a shelf, and has it tended, for as long as the engine leads."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._shelf: Shelf | None = None
        self._tending = asyncio.create_task(self._tend())

    @property
    def shelf(self) -> Shelf:
        if self._shelf is None or not self._shelf.is_current:
            self._shelf = Shelf(self._engine)
        return self._shelf

    def require(self, definitions: Iterable[Definition]) -> None:
        """To call just before an apply. The grace that it renews covers the time until the core has the models."""
        for position, each in enumerate(definitions):
            if isinstance(each, ModelDefinition) and each.spec.upload and not self.shelf.renew(each.spec.upload):
                problem = "names an upload that this scheduler does not have: apply the manifest with its relative path"
                raise Conflict(f"modelSpec.uri {problem}", position)

    async def _tend(self) -> None:
        while True:
            with suppress(Rejected, StoreError):  # It does not lead, has started over, or cannot write just now.
                await self.shelf.tend()
            await asyncio.sleep(BEAT_SECONDS)


@functools.cache
def of(engine: Engine) -> Uploads:
    """The one that all of an engine's services share."""
    return Uploads(engine)


def checked_digest(digest: str) -> str:
    if not _DIGEST.fullmatch(digest):
        raise Invalid(f"{digest[:80]!r} is not a digest: it must be a SHA-256, in 64 lower-case hex digits")
    return digest


def _needed_by(model: Model | None) -> set[str]:
    versions = [*model.versions, *filter(None, [model.previous])] if model else []
    return {each.definition.spec.upload for each in versions} - {""}


async def _chunks(pieces: AsyncIterator[bytes], length: int) -> AsyncIterator[tuple[bytes, bool]]:
    """Cuts what arrives to the store's size, and says which chunk is the last."""
    rest, received = bytearray(), 0
    async for piece in pieces:
        if (received := received + len(piece)) > length:
            raise Invalid(f"the upload goes on past the {length} bytes that it announced")
        rest += piece
        while len(rest) > CHUNK_BYTES:
            yield bytes(rest[:CHUNK_BYTES]), False
            del rest[:CHUNK_BYTES]
            await asyncio.sleep(0)
    if received < length:
        raise Invalid(f"the upload ended after {received} of its {length} bytes")
    yield bytes(rest), True


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Unavailable(str(error)) from None
