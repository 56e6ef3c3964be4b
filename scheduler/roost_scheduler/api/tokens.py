"""Making tokens, and choosing the first one: an admin's, kept in the state folder, where the CLI looks."""

import hashlib
import secrets
from pathlib import Path

import structlog

from roost_common.errors import RoostError
from roost_common.tokens import find_token, token_path
from roost_scheduler.store.store import Store

log = structlog.get_logger()


def new_token() -> str:
    """It never looks like a flag, and has no `%`, which Envoy cannot send."""
    return secrets.token_urlsafe(32).replace("-", "x")


def digest_of(token: str) -> bytes:
    """A token is too random to guess, so a fast hash with no salt is enough."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


class FirstToken:
    def __init__(self, given: str | None, state_dir: Path) -> None:
        self._given, self._state_dir = given, state_dir
        self.digest: bytes | None = None
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise RoostError(f"cannot use {state_dir} as the state folder: {error.strerror}") from None
        if given:
            self._keep()

    def settle_alone(self) -> None:
        self.digest = digest_of(self._keep())

    def settle_shared(self, store: Store) -> None:
        """Schedulers that share a database accept the token whose digest is there, unless they were given one."""
        if self._given or not store.token_digest:
            digest = digest_of(self._keep())
            if store.token_digest not in (None, digest):
                log.warning("the token that was given replaces the one that the last leader accepted")
            store.set_token_digest(digest)
        elif (own := find_token(None, self._state_dir)) and digest_of(own) != store.token_digest:
            log.warning("this token is not the database's, and is refused", path=str(token_path(self._state_dir)))
        self.digest = store.token_digest

    def _keep(self) -> str:
        """The token given, else the folder's, else a new one. It is left in the folder, for its owner alone."""
        token = find_token(self._given, self._state_dir) or new_token()
        if token != find_token(None, self._state_dir):
            path = token_path(self._state_dir)
            draft = path.with_suffix(".new")
            try:
                draft.unlink(missing_ok=True)
                draft.touch(mode=0o600)
                draft.write_text(f"{token}\n")
                draft.replace(path)
            except OSError as error:
                raise RoostError(f"cannot write the token to {path}: {error.strerror}") from None
        return token
