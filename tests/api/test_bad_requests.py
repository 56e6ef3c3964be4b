"""A bad request gets the precise code and a message that names the field, and changes nothing."""

import contextlib

import grpc
import pytest

from roost_common import limits, transport
from roost_proto import control_pb2 as control
from roost_proto import scheduler_pb2 as pb
from tests.api.cluster import experiment, fresh, model, refusal
from tests.support.scripted import LinkAgent, SeldonAgent
from tests.support.waiting import eventually


def many_labels(count):
    return {"kubernetesMeta": {"labels": {f"key-{number}": "" for number in range(count)}}}


def words(count):
    return [f"word-{number}" for number in range(count)]


BAD_MODELS = {
    "nothing": (pb.Model(), "modelSpec.uri"),
    "no name": (model(""), "meta.name is required"),
    "capitals": (model("Iris"), "meta.name"),
    "a path": (model("../iris"), "meta.name"),
    "a final newline": (model("iris\n"), "meta.name"),
    "a dot": (model("iris.experiment"), "meta.name"),
    "a version's suffix": (model("iris_1"), "meta.name"),
    "a long name": (model("x" * (limits.NAME_LENGTH + 1)), f"meta.name has {limits.NAME_LENGTH + 1} characters"),
    "a blank uri": (model("a", "  "), "modelSpec.uri"),
    "an escape in the uri": (model("a", "/x\x1b[2J"), "modelSpec.uri"),
    "a bad server": (model("a", server="No Such"), "modelSpec.server"),
    "an empty requirement": (model("a", requirements=[""]), "modelSpec.requirements"),
    "many requirements": (model("a", requirements=words(limits.CAPABILITIES + 1)), "modelSpec.requirements has"),
    "much memory": (model("a", memoryBytes=limits.MEMORY_BYTES + 1), "modelSpec.memoryBytes"),
    "many replicas": (model("a", replicas=limits.REPLICAS + 1), "deploymentSpec.replicas"),
    "below the minimum": (model("a", deployment={"minReplicas": 2}), "below minReplicas"),
    "above the maximum": (model("a", replicas=3, deployment={"maxReplicas": 2}), "above maxReplicas"),
    "falling steps": (model("a", deployment={"canary": {"steps": [50, 10]}}), "canary.steps"),
    "a step of all": (model("a", deployment={"canary": {"steps": [100]}}), "canary.steps"),
    "no number": (model("a", deployment={"canary": {"stepSeconds": float("nan")}}), "canary.stepSeconds"),
    "many labels": (model("a", meta=many_labels(limits.LABELS + 1)), "kubernetesMeta.labels has"),
    "a long label": (
        model("a", meta={"kubernetesMeta": {"labels": {"key": "x" * (limits.LABEL_LENGTH + 1)}}}),
        "kubernetesMeta.labels",
    ),
    "too large": (model("a", "/" + "x" * limits.DEFINITION_BYTES), "the limit is 256 KiB"),
}

BAD_EXPERIMENTS = {
    "no name": (experiment("", {"a": 1}), "name is required"),
    "no candidates": (experiment("e", {}), "candidates"),
    "no weight": (experiment("e", {"a": 0, "b": 0}), "weight"),
    "a bad candidate": (experiment("e", {"a": 1, "B": 1}), "candidates[1].name"),
    "a model twice": (pb.Experiment(name="e", candidates=[{"name": "a", "weight": 1}] * 2), "a is named twice"),
    "its own mirror": (experiment("e", {"a": 1}, mirror={"name": "a", "percent": 1}), "a is named twice"),
    "a stranger as default": (experiment("e", {"a": 1}, default="b"), "default: 'b'"),
    "over all": (experiment("e", {"a": 1}, mirror={"name": "b", "percent": 101}), "mirror.percent"),
    "many candidates": (experiment("e", dict.fromkeys(words(limits.CANDIDATES + 1), 1)), "candidates has"),
}

BAD_CALLS = [
    ("UnloadModel", pb.UnloadModelRequest(), "INVALID_ARGUMENT", "model.name"),
    ("UnloadModel", pb.UnloadModelRequest(model={"name": "nobody"}), "NOT_FOUND", "model named 'nobody'"),
    ("ModelStatus", pb.ModelStatusRequest(model={"name": "nobody"}), "NOT_FOUND", "model named 'nobody'"),
    ("ModelStatus", pb.ModelStatusRequest(model={"name": "é" * 10**6}), "NOT_FOUND", "model named 'éé"),
    ("ServerStatus", pb.ServerStatusRequest(name="nobody"), "NOT_FOUND", "server named 'nobody'"),
    ("ServerNotify", pb.ServerNotifyRequest(servers=[{"name": "A"}]), "INVALID_ARGUMENT", "name 'A'"),
    (
        "ServerNotify",
        pb.ServerNotifyRequest(servers=[{"name": "a", "expectedReplicas": limits.REPLICAS + 1}]),
        "INVALID_ARGUMENT",
        "expectedReplicas",
    ),
    ("StopExperiment", pb.StopExperimentRequest(name="nobody"), "NOT_FOUND", "experiment named 'nobody'"),
    ("ExperimentStatus", pb.ExperimentStatusRequest(name="nobody"), "NOT_FOUND", "experiment named 'nobody'"),
    (
        "StartExperiment",
        pb.StartExperimentRequest(experiment=experiment("e", {"a": 1}, resourceType="PIPELINE")),
        "UNIMPLEMENTED",
        "resourceType",
    ),
    ("Apply", control.ApplyRequest(objects=[{}]), "INVALID_ARGUMENT", "objects[0]"),
    ("Apply", control.ApplyRequest(objects=[{}] * (limits.BATCH_OBJECTS + 1)), "INVALID_ARGUMENT", "objects has"),
    ("Delete", control.DeleteRequest(objects=[{}] * (limits.BATCH_OBJECTS + 1)), "INVALID_ARGUMENT", "objects has"),
    ("Delete", control.DeleteRequest(objects=[{"name": "a"}]), "INVALID_ARGUMENT", "kind"),
    ("Delete", control.DeleteRequest(objects=[{"kind": "SERVER", "name": "nobody"}]), "NOT_FOUND", "server"),
    ("GetModels", control.GetModelsRequest(names=["nobody"], watch=True), "NOT_FOUND", "nobody"),
    ("GetEvents", control.GetEventsRequest(object={"kind": 99}), "INVALID_ARGUMENT", "kind"),
    ("Scale", control.ScaleRequest(model="nobody"), "NOT_FOUND", "nobody"),
    ("Scale", control.ScaleRequest(model="a", replicas=limits.REPLICAS + 1), "INVALID_ARGUMENT", "replicas"),
    ("Rollback", control.RollbackRequest(model="nobody"), "NOT_FOUND", "nobody"),
    ("Explain", control.ExplainRequest(), "INVALID_ARGUMENT", "model is required"),
    ("Explain", control.ExplainRequest(model="nobody"), "NOT_FOUND", "nobody"),
    ("Cordon", control.ReplicaSelector(server="nobody"), "NOT_FOUND", "server named 'nobody'"),
    ("Uncordon", control.ReplicaSelector(), "INVALID_ARGUMENT", "server is required"),
    ("Drain", control.ReplicaSelector(server="nobody", replica=3), "NOT_FOUND", "replica named 'nobody/3'"),
]


async def refused(cluster, start_call, code, naming):
    before = await cluster.everything()
    actual_code, message = await refusal(start_call())
    assert naming in message
    assert actual_code == code
    assert message.isprintable()
    assert await cluster.everything() == before


@pytest.mark.parametrize("fault", BAD_MODELS)
async def test_a_bad_model_is_refused(cluster, fault):
    definition, naming = BAD_MODELS[fault]
    request = pb.LoadModelRequest(model=definition)
    await refused(cluster, lambda: cluster.api.LoadModel(request), "INVALID_ARGUMENT", naming)


@pytest.mark.parametrize("fault", BAD_EXPERIMENTS)
async def test_a_bad_experiment_is_refused(cluster, fault):
    definition, naming = BAD_EXPERIMENTS[fault]
    request = pb.StartExperimentRequest(experiment=definition)
    await refused(cluster, lambda: cluster.api.StartExperiment(request), "INVALID_ARGUMENT", naming)


@pytest.mark.parametrize(("method", "message", "code", "naming"), BAD_CALLS, ids=[each[0] for each in BAD_CALLS])
async def test_a_bad_call_is_refused(cluster, method, message, code, naming):
    call = (vars(cluster.api) | vars(cluster.control))[method]
    await refused(cluster, lambda: call(message), code, naming)


async def test_experiments_may_not_share_a_default_or_mirror_in_a_cycle(cluster):
    await cluster.apply(experiment("first", {"a": 1}, default="a", mirror={"name": "b", "percent": 5}))
    rival = experiment("second", {"a": 1}, default="a")
    await refused(cluster, lambda: cluster.apply(rival), "FAILED_PRECONDITION", "default of experiment first")
    loop = experiment("second", {"b": 1}, default="b", mirror={"name": "a", "percent": 5})
    await refused(cluster, lambda: cluster.apply(loop), "INVALID_ARGUMENT", "cycle: b -> a -> b")


@pytest.mark.parametrize("dry_run", [False, True])
async def test_one_bad_object_stops_a_whole_apply(cluster, iris, dry_run):
    await cluster.apply(model(iris), experiment("first", {"a": 1}, default="a"))
    good = [model(iris, "/models/second"), pb.ServerNotify(name=cluster.pool, expectedReplicas=1)]
    for bad, code in (
        (model("Bad"), "INVALID_ARGUMENT"),
        (model(iris, "/models/third"), "INVALID_ARGUMENT"),
        (experiment("second", {"a": 1}, default="a"), "FAILED_PRECONDITION"),
    ):
        await refused(cluster, lambda bad=bad: cluster.apply(*good, bad, dry_run=dry_run), code, "objects[2]: ")


async def test_one_unknown_name_stops_a_whole_delete(cluster, iris):
    await cluster.apply(model(iris))
    await refused(cluster, lambda: cluster.delete(iris, "nobody"), "NOT_FOUND", "nobody")


async def test_scaling_keeps_to_the_models_own_bounds(cluster, iris):
    await cluster.apply(model(iris, replicas=2, deployment={"minReplicas": 2, "maxReplicas": 3}))
    await refused(cluster, lambda: cluster.scale(iris, 1), "INVALID_ARGUMENT", "minReplicas")
    await refused(cluster, lambda: cluster.scale(iris, 4), "INVALID_ARGUMENT", "maxReplicas")


async def test_a_server_that_only_its_agents_make_cannot_be_deleted(cluster):
    await cluster.connect()
    await refused(cluster, lambda: cluster.delete(cluster.pool, kind="SERVER"), "FAILED_PRECONDITION", "not declared")


@pytest.mark.parametrize("agent_class", [LinkAgent, SeldonAgent])
@pytest.mark.parametrize(
    ("profile", "naming"),
    [
        ({"server": "No Such"}, "the server's name"),
        ({"replica": 2**31}, "the replica"),
        ({"memory": 2**64 - 1}, "memory"),
        ({"capabilities": words(limits.CAPABILITIES + 1)}, "capabilities has"),
        ({"capabilities": ["a\nb"]}, "capabilities"),
    ],
)
async def test_a_bad_hello_is_refused(cluster, agent_class, profile, naming):
    cluster.agent_class = agent_class
    await refused(cluster, lambda: cluster.connect(**profile), "INVALID_ARGUMENT", naming)


def raw_call(cluster, method, payload):
    call = cluster.channel.unary_unary(f"/seldon.mlops.scheduler.Scheduler/{method}")
    return call(payload, metadata=transport.bearer(cluster.scheduler.token))


@pytest.mark.parametrize("method", ["LoadPipeline", "UnloadPipeline", "PipelineStatus", "SubscribePipelineStatus"])
async def test_pipelines_are_unimplemented(cluster, method):
    assert (await refusal(raw_call(cluster, method, b"")))[0] == "UNIMPLEMENTED"


async def test_bytes_that_are_no_message_are_the_callers_fault(cluster):
    await refused(cluster, lambda: raw_call(cluster, "LoadModel", b"\xff" * 9), "INVALID_ARGUMENT", "LoadModelRequest")


async def test_a_message_over_the_limit_is_refused(cluster):
    payload = bytes(limits.MESSAGE_BYTES + 1)
    limit = str(limits.MESSAGE_BYTES)
    await refused(cluster, lambda: raw_call(cluster, "LoadModel", payload), "RESOURCE_EXHAUSTED", limit)


async def test_a_model_at_every_limit_is_accepted(cluster):
    definition = model(
        fresh("longest").ljust(limits.NAME_LENGTH, "x"),
        replicas=limits.REPLICAS,
        memoryBytes=limits.MEMORY_BYTES,
        requirements=[word.ljust(limits.LABEL_LENGTH, "x") for word in words(limits.CAPABILITIES)],
        meta=many_labels(limits.LABELS),
    )
    await cluster.apply(definition)
    assert (await cluster.newest(definition.meta.name)).modelDefn == definition


async def test_an_agents_error_is_cut_to_the_limit(cluster, iris):
    (await cluster.connect()).failures["/models/first"] = "é" * 10**6
    await cluster.apply(model(iris))
    assert (await cluster.reaches(iris, "ModelFailed")).state.reason.count("é") == limits.ERROR_LENGTH


async def test_subscribers_beyond_the_limit_are_refused_until_one_leaves(own_cluster):
    def subscribe():
        return own_cluster.api.SubscribeServerStatus(pb.ServerSubscriptionRequest())

    await own_cluster.connect()
    subscribers = [subscribe() for _ in range(limits.SUBSCRIBERS)]
    for subscriber in subscribers:
        await subscriber.read()
    await refused(own_cluster, subscribe, "RESOURCE_EXHAUSTED", str(limits.SUBSCRIBERS))

    before = await own_cluster.everything()
    try:
        await own_cluster.drain(0)
    except grpc.aio.AioRpcError:
        assert await own_cluster.everything() == before, "a drain that was refused went ahead"

    async def there_is_room():
        with contextlib.suppress(grpc.aio.AioRpcError):
            return await subscribe().read()

    subscribers[0].cancel()
    await eventually(there_is_room, "a new subscriber is taken")
