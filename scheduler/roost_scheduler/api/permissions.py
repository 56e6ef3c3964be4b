"""Which roles may make each call. A call that is not here is refused, to an admin too."""

from roost_common.roles import Role
from roost_proto.xds import gateway_pb2

# Health and reflection, which anyone may call.
OPEN_SERVICES = ("/grpc.health.v1.Health/", "/grpc.reflection.")

ADMINS = frozenset({Role.ADMIN})
DEPLOYERS = ADMINS | {Role.DEPLOYER}
READERS = DEPLOYERS | {Role.VIEWER}
AGENTS = ADMINS | {Role.AGENT}
GATEWAYS = ADMINS | {Role.GATEWAY}
EVERY_ROLE = frozenset(Role)

_SERVICES: dict[str, dict[frozenset[Role], list[str]]] = {
    "seldon.mlops.scheduler.Scheduler": {
        EVERY_ROLE: ["SchedulerStatus"],
        READERS: [
            *("ModelStatus", "ServerStatus", "ExperimentStatus"),
            *("SubscribeModelStatus", "SubscribeServerStatus", "SubscribeExperimentStatus", "SubscribeControlPlane"),
        ],
        DEPLOYERS: ["LoadModel", "UnloadModel", "ServerNotify", "StartExperiment", "StopExperiment"],
    },
    "roost.v1.Control": {
        READERS: ["GetModels", "GetJobs", "GetEvents", "Explain", "Logs"],
        DEPLOYERS: ["Apply", "Delete", "Scale", "Refresh", "Rollback", "Suspend"],
        ADMINS: ["Cordon", "Uncordon", "Drain", "Backup"],
    },
    "roost.v1.Access": {ADMINS: ["CreateToken", "ListTokens", "RevokeToken"]},
    "roost.v1.Artifacts": {DEPLOYERS: ["Missing", "Upload"], AGENTS: ["Download"]},
    "roost.agent.v1.Agents": {AGENTS: ["Link"]},
    "seldon.mlops.agent.AgentService": {AGENTS: ["Subscribe", "AgentEvent", "AgentDrain", "ModelScalingTrigger"]},
    "roost.v1.Gateways": {GATEWAYS: list(gateway_pb2.DESCRIPTOR.services_by_name["Gateways"].methods_by_name)},
    "envoy.service.discovery.v3.AggregatedDiscoveryService": {GATEWAYS: ["DeltaAggregatedResources"]},
}

ROLES = {
    f"/{service}/{method}": roles
    for service, groups in _SERVICES.items()
    for roles, methods in groups.items()
    for method in methods
}
