"""Deleting objects: by name, by their manifests, or because the manifests no longer have them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from roost.applying import ABOUT_ONE_OBJECT
from roost.connection import Connection
from roost.errors import InvalidRequest, ManifestError, NotFound
from roost.feeds import Feed
from roost.kinds import Kind
from roost.labels import Selector
from roost.references import reference
from roost.results import Removal
from roost.statuses import JobStatus, ModelStatus, ServerStatus, Status
from roost_common import limits
from roost_proto import control_pb2 as pb

if TYPE_CHECKING:
    from roost.manifests.reader import Manifests

Feeds = Mapping[Kind, Feed[Status]]


def by_name(connection: Connection, kind: Kind, names: Iterable[str]) -> None:
    _send(connection, pb.DeleteRequest(objects=[reference(kind, name) for name in dict.fromkeys(names)]))


def remove(connection: Connection, removals: list[Removal]) -> None:
    """The scheduler refuses if a name has passed to another namespace since it was looked at."""
    for start in range(0, len(removals), limits.BATCH_OBJECTS):
        request = pb.DeleteRequest(check_namespaces=True)
        for each in removals[start : start + limits.BATCH_OBJECTS]:
            request.objects.append(reference(each.kind, each.name, each.namespace))
        _send(connection, request)


def described_by(feeds: Feeds, manifests: "Manifests") -> list[Removal]:
    """Those of the manifests' objects that are there to delete."""
    known = {
        status.label: status
        for kind, feed in feeds.items()
        for status in feed.some([each.name for each in manifests.objects if each.kind is kind])
    }
    if not known:
        first, others = manifests.objects[0], manifests.objects[1:]
        raise NotFound(f"there is no {first.label}" + (", nor any other object in the manifests" if others else ""))
    removals = []
    for each in manifests.objects:
        if (status := known.get(each.label)) and _is_deletable(status):
            if status.namespace != each.namespace:
                problem = f"is in namespace {status.namespace}, not {each.namespace}, so nothing was deleted"
                raise ManifestError(f"{each.place}: {each.label} {problem}")
            removals.append(Removal(each.kind, each.name, each.namespace))
    return removals


def prune_selector(text: str) -> Selector:
    if (selector := Selector(text)).matches({}):
        raise InvalidRequest("the selector would prune objects with no labels at all: name a label that they must have")
    return selector


def left_out_of(feeds: Feeds, manifests: "Manifests", selector: Selector) -> list[Removal]:
    """The selected objects that the manifests lack, in the namespaces that the manifests name."""
    if unread := manifests.passed_over():
        raise InvalidRequest(
            f"nothing was pruned: {unread} is in a folder that was not read, and what it describes would be deleted; "
            f"add -f {unread.parent}"
        )
    kept, namespaces = {each.label for each in manifests.objects}, {each.namespace for each in manifests.objects}
    return [
        Removal(status.kind, status.name, status.namespace)
        for feed in feeds.values()
        for status in feed.all()
        if status.label not in kept and _is_deletable(status)
        if status.namespace in namespaces and selector.matches(status.labels)
    ]


def _is_deletable(status: Status) -> bool:
    if isinstance(status, ModelStatus | JobStatus):
        return not status.deleted
    return status.declared if isinstance(status, ServerStatus) else True


def _send(connection: Connection, request: pb.DeleteRequest) -> None:
    try:
        connection.call(lambda stubs: stubs.control.Delete, request)
    except (InvalidRequest, NotFound) as error:
        raise type(error)(ABOUT_ONE_OBJECT.sub(r"\g<problem>", str(error))) from None
