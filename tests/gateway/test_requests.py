"""What the gateway does with one request, by a table that stands still."""

import asyncio
from collections import Counter

import grpc
import pytest

from roost_scheduler.core.routes import Address, Mirror, Route
from tests.gateway.rig import SERVICE, Named, nobody, route, target
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def many(count, request):
    replies = []
    for _ in range(count // 50):
        replies += await asyncio.gather(*(request() for _ in range(50)))
    return replies


@pytest.mark.parametrize("action", ["infer", "metadata", "ready"])
async def test_a_call_reaches_the_version_and_comes_back_under_the_models_name(core, call, first, action):
    await core.routed({"iris": route("iris", first, version=12)})
    assert await call("iris", action=action) == (200, "iris", ":iris_12:", b"")
    assert first.names == ["iris_12"]


async def test_the_header_names_the_model_over_the_path_or_message(core, call, first):
    await core.routed({"iris": route("iris", first), "wine": route("wine", first)})
    assert await call("iris", b"data", {"seldon-model": "wine"}) == (200, "wine", ":wine_1:", b"data")


async def test_a_name_may_be_a_part_of_another_or_very_long(core, call, first):
    names = ["a" * length for length in range(1, 129)]
    await core.routed({name: route(name, first) for name in names[1::2]})
    assert [(await call(name)).status for name in names] == [404, 200] * 64


async def test_unknown_and_unserved_names_are_refused_by_name_and_cost_the_scheduler_nothing(core, call):
    await core.routed({"idle": Route(), "trial.experiment": Route()})
    assert (await call("ghost"))[:2] == (404, "model 'ghost' was not found")
    assert (await call("idle"))[:2] == (503, "model 'idle' is not serving")
    assert (await call("trial.experiment"))[:2] == (503, "experiment 'trial' is not serving")
    assert (await call("x", headers={"seldon-model": '<b>"\\ %s'}))[:2] == (404, "model '?b?????s' was not found")
    assert set(core.calls) <= {"/roost.v1.Gateways/Attend"}


@pytest.mark.slow
async def test_100_megabytes_pass_both_ways(core, call, first):
    await core.routed({"iris": route("iris", first)})
    tensor = b"0123456789" * 10_000_000
    reply = await call("iris", tensor)
    assert (reply.status, reply.text, reply.echo == tensor) == (200, "iris", True)


async def test_the_gateway_answers_for_the_server(gateway):
    async def over_rest(path):
        async with next(gateway.sessions).get(path) as response:
            return await response.json()

    assert await over_rest("/v2/health/live") == {"live": True}
    assert await over_rest("/v2/health/ready") == {"ready": True}
    assert (await over_rest("/v2"))["name"] == "roost"
    for method in ("ServerLive", "ServerReady"):
        assert await next(gateway.channels).unary_unary(SERVICE + method)(b"") == b"\x08\x01"
    assert (await gateway.raw_grpc(SERVICE + "ServerMetadata", b"")).text == "roost"


async def test_a_request_that_cannot_reach_a_copy_tries_another(core, call, first):
    await core.routed({"iris": route("iris", nobody(), first, nobody())})
    assert {reply.status for reply in await many(50, lambda: call("iris", b"x" * 100_000))} == {200}
    assert len(first.calls) == 50


async def test_a_request_never_goes_to_a_replica_without_its_model(core, call, first):
    await core.routed({"iris": route("iris", nobody()), "wine": route("wine", first)})
    assert (await call("iris"))[:2] == (503, "model 'iris' is not serving: none of its replicas could be reached")
    assert first.calls == []


async def test_a_request_that_may_have_run_is_not_tried_again(core, gateway, first, second):
    await core.routed({"iris": route("iris", first, second)})
    eager = {"x-envoy-retry-on": "5xx,reset", "x-envoy-retry-grpc-on": "internal", "x-envoy-max-retries": "5"}
    assert (await gateway.rest("iris", b"fail", eager)).status == 500
    assert (await gateway.grpc("iris", b"fail", eager)).status == 500
    crashed = await gateway.rest("iris", b"crash", eager)
    assert (crashed.status, "'iris'" in crashed.text, "may have run" in crashed.text) == (503, True, True)
    assert len(first.calls + second.calls) == 3


async def test_a_busy_copy_gets_fewer_requests(core, gateway, first, second):
    await core.routed({"iris": route("iris", first, second), "slow": route("slow", first)})
    slow = [asyncio.create_task(gateway.grpc("slow", b"hold")) for _ in range(3)]
    await eventually(lambda: first.holding == 3, "each connection has a slow request")
    for _ in range(30):
        await gateway.grpc("iris")
    first.release.set()
    await asyncio.gather(*slow)
    assert second.names == ["iris_1"] * 30


async def test_a_replica_with_an_impossible_address_spoils_no_other_route(core, call, first):
    await core.routed({"odd": route("odd", Address("127.0.0.1", 70_000, 0)), "iris": route("iris", first)})
    assert [(await call(name)).status for name in ("odd", "iris")] == [503, 200]


async def test_no_path_reaches_a_servers_other_calls(core, gateway, first):
    await core.routed({"iris": route("iris", first)})
    paths = [
        "/v2/repository/index",
        "/v2/repository/models/iris_1/unload",
        "//v2/repository/models/iris_1/load",
        "/v2/models/iris/../../repository/models/iris_1/unload",
        "/v2/models/iris/infer/../../../repository/index",
        "/v2/models/iris/versions/../infer",
        "/v2/models/iris/versions/1%2f..%2f..%2f..%2frepository%2findex%3f/infer",
        "/v2/models/iris/versions/1\\..\\../infer",
        "/v2/models/iris/infer;/../../../repository/index",
        "/v2/models/iris/config",
        "/v2/models/iris/generate",
        "http://x/v2/repository/index",
        SERVICE + "RepositoryModelUnload",
        "/metrics",
        "/thread/0",
        "/desk/yes",
    ]
    forged = ["seldon-model: iris", "x-roost-shard: 0", "x-original-url: /v2/repository/index"]
    for path in paths:
        for method in ("GET", "POST", "DELETE"):
            assert await gateway.send_bytes(f"{method} {path}") in (400, 404), path
            assert await gateway.send_bytes(f"{method} {path}", *forged) in (400, 404), path
    assert await gateway.send_bytes("GET /metrics", "connection: upgrade", "upgrade: websocket") in (403, 404)
    assert await gateway.send_bytes("POST /v2/models/x/infer", "seldon-model: ../repository/index?") == 404
    assert await gateway.send_bytes("POST /v2/models/iris_1/infer") == 404
    assert first.calls == []


async def test_the_path_that_a_server_sees_is_the_gateways_own(core, gateway, first):
    await core.routed({"iris": route("iris", first)})
    await gateway.send_bytes("POST /v2/models/..%2frepository/infer?/../load", "seldon-model: iris")
    await gateway.send_bytes("POST /v2/models/iris/versions/v1.0/infer")
    assert [path for path, _ in first.calls] == ["/v2/models/iris_1/infer", "/v2/models/iris_1/versions/v1.0/infer"]


async def test_no_grpc_method_reaches_a_servers_other_calls(core, gateway, first):
    await core.routed({"iris": route("iris", first)})
    methods = [
        SERVICE + "RepositoryModelUnload",
        SERVICE + "RepositoryIndex",
        SERVICE + "ModelStreamInfer",
        SERVICE + "ModelInfer/../RepositoryModelLoad",
        SERVICE + "ModelInfer?RepositoryModelLoad",
        "/inference.model_repository.ModelRepositoryService/RepositoryModelLoad",
        "/v2/repository/index",
    ]
    for method in methods:
        assert (await gateway.raw_grpc(method, b"\n\x04iris", {"seldon-model": "iris"})).status == "UNIMPLEMENTED"
    assert first.calls == []


async def test_no_message_carries_a_second_name_past_the_gateway(core, gateway, first):
    await core.routed({"iris": route("iris", first)})
    infer, iris, hidden = (
        SERVICE + "ModelInfer",
        {"seldon-model": "iris"},
        Named(type_url="other_1").SerializeToString(),
    )
    for message in (hidden + hidden, b"\x12\x01x" + hidden + b"\x18\x01", b"\x8a\x80\x00" + hidden[1:]):
        assert (await gateway.raw_grpc(infer, message, iris)).status == 200
    for message in (hidden + b"\x12\x08", hidden + b"\x13", b"\x8a\x80\x80\x80\x10" + hidden[1:], b"\xff" * 20):
        assert (await gateway.raw_grpc(infer, message, iris)).status == 400
    squeezed = await gateway.raw_grpc(infer, hidden * 999, iris, compression=grpc.Compression.Gzip)
    assert (squeezed.status, "compress" in squeezed.text) == ("UNIMPLEMENTED", True)
    assert first.names == ["iris_1"] * 3


async def test_no_header_picks_a_replica_or_a_mirror(core, call, first, second):
    await core.routed({"iris": Route((target("iris", first),), Mirror((target("shadow", second),), 0))})
    http_port, grpc_port = second.address.http_port, second.address.grpc_port
    forged = {
        "x-roost-hosts": f"127.0.0.1:{http_port},127.0.0.1:{grpc_port}",
        "x-roost-mirror": "mirror",
        "x-roost-flight": "1",
        "x-roost-shard": "0",
        "x-seldon-route": ":shadow_1:",
    }
    assert {reply.route for reply in await many(50, lambda: call("iris", headers=forged))} == {":iris_1:"}
    assert (len(first.calls), second.calls) == (50, [])


async def test_a_70_30_experiment_splits_10000_requests_within_2_points(core, gateway, first):
    await core.routed({"ab.experiment": Route((target("a", first, weight=70), target("b", first, weight=30)))})
    replies = await many(10_000, lambda: gateway.rest("ab.experiment"))
    answered = Counter((reply.text, reply.route) for reply in replies)
    assert answered["a", ":a_1:"] == pytest.approx(7000, abs=200)
    assert answered["a", ":a_1:"] + answered["b", ":b_1:"] == 10_000


async def test_a_pin_holds_among_the_routes_own_targets_and_follows_its_model(core, call, first):
    async def routes_with(pin):
        replies = await many(50, lambda: call("ab.experiment", headers={"x-seldon-route": pin}))
        return {reply.route for reply in replies}

    targets = (
        target("a", first, weight=9),
        target("b", first, version=2, weight=5),
        target("b", first, version=3, weight=5),
    )
    await core.routed({"ab.experiment": Route(targets), "c": route("c", first)})
    assert await routes_with(":b_2:") == {":b_2:"}
    assert await routes_with(":b_1:") == {":b_2:", ":b_3:"}
    assert await routes_with(":c_1:") == {":a_1:", ":b_2:", ":b_3:"}


async def test_a_mirror_gets_its_share_once_and_never_holds_up_the_caller(core, call, first, second):
    there, back = Mirror((target("shadow", second),), 100), Mirror((target("iris", first),), 100)
    await core.routed({"iris": Route(back.targets, there), "shadow": Route(there.targets, back)})
    first.release.set()
    assert await call("iris", b"hold") == (200, "iris", ":iris_1:", b"hold")
    await eventually(lambda: second.holding, "the mirror has the request")
    assert (first.names, second.names) == (["iris_1"], ["shadow_1"])

    await core.routed({"iris": Route(back.targets, Mirror(there.targets, 25))})
    await many(800, lambda: call("iris"))
    await eventually(lambda: len(second.calls) > 130, "the mirror has its share")
    assert len(second.calls) < 270
