"""Named tokens. The core knows each by its hash, and never sees a secret."""

from roost_common import limits
from roost_scheduler.core.events import CreateToken
from roost_scheduler.core.outcome import Conflict, OverLimit, Unknown
from roost_scheduler.core.records import TokenRecord
from roost_scheduler.core.state import State

# The name of the token that a scheduler makes when it first starts, which has no record.
FIRST_TOKEN = "admin"
MOST_TOKENS = 2 * limits.REPLICAS


def create(state: State, event: CreateToken) -> None:
    if event.name == FIRST_TOKEN or event.name in state.tokens:
        raise Conflict(f"there is already a token named {event.name!r}")
    if len(state.tokens) >= MOST_TOKENS:
        raise OverLimit(f"there are {MOST_TOKENS} tokens, which is the limit: revoke some")
    record = TokenRecord(event.name, event.digest, *event.grant, created_at=state.now, created_by=event.by)
    add(state, record)
    state.outcome.writes["token", record.name] = record
    state.note(None, record.name, "TokenCreated", f"token {record.name}, with the role {event.grant}")


def add(state: State, record: TokenRecord) -> None:
    state.tokens[record.name] = state.tokens_by_digest[record.digest] = record


def revoke(state: State, name: str) -> None:
    if name == FIRST_TOKEN:
        raise Conflict("the first token cannot be revoked: replace it, by starting the scheduler with ROOST_TOKEN set")
    if name not in state.tokens:
        raise Unknown("token", name)
    del state.tokens_by_digest[state.tokens.pop(name).digest]
    state.outcome.writes["token", name] = None
    state.note(None, name, "TokenRevoked", f"token {name}")
