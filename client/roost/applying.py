"""Sends manifests to the scheduler, and puts its complaints in their terms."""

import re
import warnings
from typing import TYPE_CHECKING

from roost.connection import Connection
from roost.errors import InvalidRequest, ManifestError, NotFound
from roost_proto import control_pb2 as pb

if TYPE_CHECKING:
    from roost.manifests.reader import Manifests, ManifestSource

ABOUT_ONE_OBJECT = re.compile(r"objects\[(?P<index>\d+)\]: (?P<problem>.*)", re.DOTALL)


def read(sources: "tuple[ManifestSource | Manifests, ...]") -> "Manifests":
    """Whoever read the manifests beforehand has their warnings already."""
    from roost.manifests.reader import Manifests, read_manifests

    unread = [source for source in sources if not isinstance(source, Manifests)]
    if len(sources) == 1 and isinstance(sources[0], Manifests):
        return sources[0]
    if len(unread) < len(sources):
        raise InvalidRequest("what read_manifests returned must be the only source")
    manifests = read_manifests(*unread)
    for warning in manifests.warnings:
        warnings.warn(warning, stacklevel=3)
    return manifests


def send(connection: Connection, manifests: "Manifests", *, dry_run: bool, rerun: bool) -> pb.ApplyResponse:
    request = pb.ApplyRequest(objects=[each.definition for each in manifests.objects], dry_run=dry_run, rerun=rerun)
    call = connection.call_once if rerun else connection.call  # Sent twice, it would start two runs.
    try:
        response: pb.ApplyResponse = call(lambda stubs: stubs.control.Apply, request)
    except (InvalidRequest, NotFound) as error:
        if not (match := ABOUT_ONE_OBJECT.fullmatch(str(error))):
            raise
        culprit = manifests.objects[int(match["index"])]
        raise ManifestError(f"{culprit.place}: {culprit.label}: {match['problem']}") from None
    return response
