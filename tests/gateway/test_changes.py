"""What the core is told while the table changes, and whether it is true."""

import asyncio
import socket

import pytest

from roost_scheduler.core.routes import (
    Endpoint,
    GatewayConnected,
    GatewayLeft,
    Mirror,
    Route,
    TrafficSeen,
)
from roost_scheduler.routing import gateway as gateway_module
from roost_scheduler.routing import hosts
from tests.gateway.rig import SERVICE, Gateway, Named, Replica, ended, nobody, reports, route, target, traffic
from tests.support.waiting import eventually

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.usefixtures("quick_reports")]


async def forget_traffic(core):
    await reports(core)
    core.events.clear()


async def test_once_a_change_is_acknowledged_every_thread_follows_it(core, gateway):
    for version in range(1, 26):
        async with Replica() as new_replica:
            await core.routed({"iris": route("iris", new_replica, version=version)})
            replies = await asyncio.gather(*(call("iris") for call in (gateway.rest, gateway.grpc) * 3))
            assert {reply.route for reply in replies} == {f":iris_{version}:"}
    await core.routed({"iris": None})
    assert (await gateway.rest("iris")).status == 404


async def test_a_revision_that_changes_nothing_is_acknowledged_without_asking_envoy(core, gateway, first, monkeypatch):
    monkeypatch.setattr(gateway_module, "REPORT_SECONDS", 2)
    await reports(core, 1)
    await core.routed({"iris": route("iris", first)})
    gateway.envoy.suspend()
    try:
        await core.routed({"iris": route("iris", first)})
        await core.routed({})
    finally:
        gateway.envoy.resume()


async def test_a_dropped_copy_is_idle_only_when_its_requests_have_ended(core, call, first, second):
    busy, unused = Endpoint("iris", 1, first.address), Endpoint("wine", 1, first.address)
    await core.routed({"iris": route("iris", first), "wine": route("wine", first)})
    request = asyncio.create_task(call("iris", b"hold"))
    await eventually(lambda: first.holding, "the request arrives")
    for guess in range(30):  # No other request can end this one's count.
        await call("ghost", headers={"x-roost-flight": str(guess // 3), "x-seldon-route": str(guess // 3)})
    await core.routed({"iris": route("iris", second), "wine": None})
    newer = asyncio.create_task(call("iris", b"hold"))
    core.gateways.await_idle([busy, unused])
    assert ended(core) == [unused]
    await reports(core, 4)
    assert ended(core) == [unused]

    first.release.set()
    assert (await request).status == 200
    await eventually(lambda: ended(core) == [unused, busy], "the copy is idle")
    second.release.set()
    assert (await newer).status == 200


async def test_a_caller_that_hangs_up_holds_no_copy(core, call, first):
    await core.routed({"iris": route("iris", first)})
    request = asyncio.create_task(call("iris", b"hold"))
    await eventually(lambda: first.holding, "the request arrives")
    await core.routed({"iris": None})
    core.gateways.await_idle([Endpoint("iris", 1, first.address)])
    request.cancel()
    await eventually(lambda: ended(core), "the copy is idle")


async def test_a_message_that_arrives_after_a_change_is_routed_by_the_new_table(core, gateway, first, second):
    await core.routed({"iris": route("iris", first)})
    slow = next(gateway.channels).stream_unary(SERVICE + "ModelInfer")()
    await reports(core)
    await core.routed({"iris": route("iris", second, version=2)})
    await slow.write(Named(type_url="iris").SerializeToString())
    await slow.done_writing()
    await slow
    assert (first.names, second.names) == ([], ["iris_2"])


async def test_traffic_counts_answers_and_the_servers_faults_mirrors_included(core, call, first, second):
    await forget_traffic(core)
    await core.routed({"iris": Route((target("iris", first, version=4),), Mirror((target("shadow", second),), 100))})
    for body in (b"", b"", b"bad", b"fail", b"fail"):
        await call("iris", body)
    await call("iris", action="ready")
    await eventually(lambda: sum(seen.answered for seen in traffic(core, "shadow")) >= 5, "the mirror is counted")
    await reports(core, 3)
    for model, version in (("iris", 4), ("shadow", 1)):
        seen = traffic(core, model)
        assert {each.version for each in seen} == {version}
        assert (sum(each.answered for each in seen), sum(each.failed for each in seen)) == (5, 2)
    assert core.told(TrafficSeen)[-1].traffic == ()


async def test_a_copy_that_cannot_be_reached_counts_as_failing(core, call):
    await forget_traffic(core)
    await core.routed({"iris": route("iris", nobody())})
    await call("iris")
    await eventually(lambda: sum(seen.failed for seen in traffic(core, "iris")) == 1, "the failure is reported")


async def test_requests_that_are_stuck_count_in_the_queue(core, call, first):
    await forget_traffic(core)
    await core.routed({"stuck": route("stuck", first)})
    requests = [asyncio.create_task(call("stuck", b"hold")) for _ in range(7)]
    await eventually(
        lambda: any(seen.queue == pytest.approx(7, abs=0.3) for seen in traffic(core, "stuck")), "seven are reported"
    )
    assert not any(seen.answered for seen in traffic(core, "stuck"))
    first.release.set()
    await asyncio.gather(*requests)


async def test_a_host_name_is_resolved_and_followed_when_it_moves(core, gateway, first, monkeypatch):
    records, resolve = {"replica.test": "127.0.0.1"}, socket.getaddrinfo

    def look_up(name, *arguments, **options):
        if name.endswith(".test") and name not in records:
            raise socket.gaierror("no such name")
        return resolve(records.get(name, name), *arguments, **options)

    async def reaches(replica):
        return (await gateway.rest("iris")).status == 200 and replica.calls

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(hosts, "REFRESH_SECONDS", 0.1)
    named, unknown = first.address._replace(host="replica.test"), first.address._replace(host="unknown.test")
    await core.routed({"iris": route("iris", named, unknown), "lost": route("lost", unknown)})
    assert await reaches(first)
    assert (await gateway.rest("lost"))[:2] == (503, "model 'lost' is not serving: its replicas' hosts have no address")

    records.clear()
    await reports(core, 4)
    assert await reaches(first), "a failed lookup keeps the last answer"
    async with Replica("127.0.0.2", first.address[1:3]) as moved:
        records["replica.test"] = "127.0.0.2"
        await eventually(lambda: reaches(moved), "requests go to the new address")
        await core.routed({"iris": None, "lost": None})
        await reports(core)


async def test_no_request_fails_while_the_table_starts_again_with_every_route_moved(core, gateway, first, second):
    async def ask():
        while asking:
            statuses.update(
                [(await call(name)).status for name in names[::40] for call in (gateway.rest, gateway.grpc)]
            )

    names, statuses, asking = [f"m{number}" for number in range(1000)], set(), True
    await core.routed({name: route(name, first) for name in names})
    askers = [asyncio.create_task(ask()) for _ in range(3)]
    for replica in (second, first, second):
        core.table = {name: route(name, replica) for name in names}
        core.reset()
        await core.routed({})
        replica.calls.clear()
        assert (await gateway.rest("m999")).status == 200
        assert "m999_1" in replica.names
    asking = False
    await asyncio.gather(*askers)
    assert statuses == {200}
    assert (core.told(GatewayConnected), core.told(GatewayLeft)) == ([GatewayConnected(gateway.name)] * 3, [])


async def test_a_frozen_gateway_holds_up_unloads_but_no_other_gateway(core, gateway, first, tmp_path):
    await core.routed({"iris": route("iris", first)})
    async with Gateway(core, tmp_path) as frozen:
        envoy = frozen.envoy
        envoy.suspend()
        for version in range(2, 50):
            await core.routed({"iris": route("iris", first, version=version)})
        core.gateways.await_idle([Endpoint("iris", 1, first.address)])
        assert (await gateway.rest("iris")).route == ":iris_49:"
        assert (ended(core), core.acked[frozen.name] < core.revision) == ([], True)

        envoy.resume()
        await core.routed({}, gateways=2)
        assert (await frozen.rest("iris")).route == ":iris_49:"
        await eventually(lambda: ended(core), "the copy is idle")
    await eventually(lambda: core.told(GatewayLeft) == [GatewayLeft(frozen.name)], "the gateway leaves")


async def test_a_request_wakes_a_sleeping_model_on_a_replica_that_is_new_to_the_gateway(core, call, first):
    async def wake(name):
        core.publish({name: route(name, first, version=3)})
        return core.table[name]

    core.on_wake = wake
    await core.routed({"iris": Route(asleep=True)})
    tensor = b"x" * 3_000_000
    assert await call("iris", tensor) == (200, "iris", ":iris_3:", tensor)
    assert (await call("iris")).status == 200
    assert core.wakes == ["iris"]


async def test_a_wake_that_fails_gives_its_reason(core, call):
    async def wake(_):
        return 'no room on "pool" — 4 GiB'

    core.on_wake = wake
    await core.routed({"iris": Route(asleep=True)})
    assert (await call("iris"))[:2] == (503, """model 'iris' is not serving: no room on "pool" — 4 GiB""")


async def test_probes_leave_a_model_asleep(core, gateway):
    await core.routed({"iris": Route(asleep=True)})
    assert (await gateway.rest("iris", action="ready")).status == 200
    assert await next(gateway.channels).unary_unary(SERVICE + "ModelReady")(b"\n\x04iris") == b"\x08\x01"
    for call in (gateway.rest, gateway.grpc):
        reply = await call("iris", action="metadata")
        assert reply[:2] == (503, "model 'iris' is asleep, and only an inference wakes it")
    assert core.wakes == []


async def test_an_experiment_wakes_a_candidate_only_when_it_is_picked(core, call, first):
    async def wake(name):
        return route(name, first, version=2)

    core.on_wake = wake
    await core.routed({"ab.experiment": Route((target("a", first), target("b", weight=1000)))})
    assert (await call("ab.experiment", headers={"x-seldon-route": ":a_1:"})).text == "a"
    assert (await call("ab.experiment", action="metadata")).text == "a"
    assert core.wakes == []
    assert (await call("ab.experiment", headers={"x-seldon-route": ":b_1:"})).route == ":b_2:"
    assert core.wakes == ["b"]
