"""Seldon's `Server`. It declares a pool; what runs in the pool is up to whoever starts its agents."""

from roost.manifests import fields, shared
from roost.manifests.fields import Field, Values
from roost.manifests.shared import pick, present
from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb

API_VERSION = shared.SELDON_API

_FOR_PODS = (
    "deploymentStrategy",
    "disableAutoUpdate",
    "imageOverrides",
    "podSpec",
    "statefulSetPersistentVolumeClaimRetentionPolicy",
)
_SPEC = fields.record(
    {
        **shared.SCALING,
        "serverConfig": fields.no_effect("each agent picks its inference server, with `roost agent --backend`"),
        **dict.fromkeys(
            ("capabilities", "extraCapabilities"),
            fields.no_effect("each agent announces its own, with `roost agent --capability`"),
        ),
        **dict.fromkeys(_FOR_PODS, fields.no_effect("Roost starts no pods; start each replica with `roost agent`")),
    }
)


def read(metadata: Values, field: Field) -> control_pb2.Object:
    spec = _SPEC(field)
    server = pb.ServerNotify(
        name=metadata["name"],
        kubernetesMeta=shared.kubernetes_meta(metadata),
        expectedReplicas=shared.replicas(spec),
        **pick(spec, "minReplicas", "maxReplicas"),
    )
    return control_pb2.Object(server=server)


def write(definition: control_pb2.Object) -> tuple[Values, Values]:
    server = definition.server
    spec = {"replicas": server.expectedReplicas, **pick(present(server), "minReplicas", "maxReplicas")}
    return shared.write_metadata(server.name, server.kubernetesMeta), spec
