"""Sends manifests to the scheduler, and puts its complaints in their terms."""

import copy
import re
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from roost import refreshes
from roost.connection import Connection
from roost.errors import InvalidRequest, ManifestError, NotFound
from roost.patience import Allowance
from roost.results import Applied, Plan, UploadProgress
from roost_proto import control_pb2 as pb

if TYPE_CHECKING:
    from roost.manifests.reader import Manifest, Manifests, ManifestSource
    from roost.uploads import Packed

ABOUT_ONE_OBJECT = re.compile(r"objects\[(?P<index>\d+)\]: (?P<problem>.*)", re.DOTALL)
_FIELD = re.compile(r"(?:modelSpec\.|deploymentSpec\.)?(\w+)")
_SPEC_KEYS = {"uri": "storageUri"}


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


def plan(connection: Connection, manifests: "Manifests", *, rerun: bool) -> Plan:
    from roost import uploads

    request = pb.ApplyRequest(objects=_objects(manifests, uploads.pack(manifests)), dry_run=True, rerun=rerun)
    return Plan.of(_send(connection, manifests, request))


def apply(
    connection: Connection,
    manifests: "Manifests",
    *,
    rerun: bool,
    allowance: Allowance,
    uploading: Callable[[UploadProgress], object] | None,
) -> list[Applied]:
    """Uploads, applies, and then looks for new content for each model that has kept its version."""
    from roost import uploads

    if packed := uploads.pack(manifests):
        uploads.Uploader(connection, packed, uploading).run()
    request = pb.ApplyRequest(objects=_objects(manifests, packed), rerun=rerun)
    uris = {each.model.meta.name: each.model.modelSpec.uri for each in request.objects if each.HasField("model")}
    answers = _send(connection, manifests, request).results
    results = list(map(Applied.of, answers))
    kept = [result for result, answer in zip(results, answers, strict=True) if answer.kept_version]
    checked = {each.label: each for each in refreshes.check(connection, kept, allowance.deadline, uris)}
    return [checked.get(each.label, each) for each in results]


def _objects(manifests: "Manifests", packed: "Packed") -> Iterator[pb.Object]:
    for each in manifests.objects:
        definition = each.definition
        if each.artifact:
            definition = copy.deepcopy(definition)  # The manifests may be applied again, with other files.
            definition.model.modelSpec.uri = packed[each.artifact.path][0].uri
        yield definition


def _send(connection: Connection, manifests: "Manifests", request: pb.ApplyRequest) -> pb.ApplyResponse:
    call = connection.call_once if request.rerun else connection.call  # Sent twice, it would start two runs.
    try:
        response: pb.ApplyResponse = call(lambda stubs: stubs.control.Apply, request)
    except (InvalidRequest, NotFound) as error:
        if not (match := ABOUT_ONE_OBJECT.fullmatch(str(error))):
            raise
        raise _in_its_terms(manifests.objects[int(match["index"])], match["problem"]) from None
    return response


def _in_its_terms(culprit: "Manifest", problem: str) -> ManifestError:
    """A complaint that starts with a field of the protocol gets the manifest's name and line for that field."""
    place = culprit.place
    if (field := _FIELD.match(problem)) and (key := _SPEC_KEYS.get(field[1], field[1])) in culprit.spec_lines:
        place, problem = place._replace(line=culprit.spec_lines[key]), f"spec.{key}{problem[field.end() :]}"
    return ManifestError(f"{place}: {culprit.label}: {problem}")
