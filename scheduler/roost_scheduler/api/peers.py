"""Relays a version's content from an agent that has it to one that needs it."""

from collections.abc import AsyncIterator

from roost_proto import link_pb2
from roost_scheduler.core.definitions import ReplicaId
from roost_scheduler.core.outcome import Unknown
from roost_scheduler.core.state import State
from roost_scheduler.engine import Engine
from roost_scheduler.engine.errors import Unavailable


async def relay(engine: Engine, name: str, fingerprint: str) -> AsyncIterator[bytes]:
    """Raises Unknown only when there is nobody left to ask."""
    for replica in _holders(engine.state, name, fingerprint):
        offset = 0
        while session := engine.session_of(replica):
            question = link_pb2.ContentRequest(name=name, fingerprint=fingerprint, offset=offset)
            answer = (await session.ask(question)).content
            if answer.missing:
                break
            yield answer.data
            if answer.end:
                return
            offset += len(answer.data)
        if offset:
            raise Unavailable(f"{replica} stopped sending it")
    if engine.state.recovery:
        raise Unavailable("the scheduler has just started, and not every agent is back")
    raise Unknown("agent that has this content of the model", name)


def _holders(state: State, name: str, fingerprint: str) -> list[ReplicaId]:
    model = state.models.get(name)
    versions = [*model.versions, *filter(None, [model.previous])] if model else []
    matching = [each for each in versions if each.content and each.content.fingerprint == fingerprint]
    holders = [copy.replica.id for version in matching for copy in version.copies if copy.booking.memory]
    holders += [replica for version in matching for replica in version.cached_on]
    connected = (state.fleet.replicas.get(replica) for replica in dict.fromkeys(holders))
    return [replica.id for replica in connected if replica and replica.profile.knows_content]
