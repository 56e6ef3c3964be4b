"""A gateway with mutual TLS on every side and keys for its callers, before replicas that have real fronts."""

import asyncio
import contextlib
import ssl
import subprocess
from types import SimpleNamespace

import grpc
import httpx
import openai
import pytest
import pytest_asyncio
import structlog

from roost import Client
from roost_agent.backends import front
from roost_agent.backends.interface import Endpoint
from roost_common import transport
from roost_common.addresses import HostPort
from roost_common.envoy import program
from roost_common.errors import RoostError
from roost_common.tls import Tls
from roost_scheduler.core.routes import Address, Mirror, Route
from roost_scheduler.routing.envoy import process
from roost_scheduler.routing.envoy.greeting import Greeter
from roost_scheduler.routing.envoy.settings import Settings
from tests.gateway.certificates import EXPIRED, Authority, flags
from tests.gateway.rig import SERVICE, Core, Gateway, Replica, nobody, route, target
from tests.gateway.talker import Talker
from tests.support.processes import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

KEY = {"authorization": "Bearer first-key"}


@contextlib.asynccontextmanager
async def fronted(address, tls, folder):
    entrance = front.entrance(None, None, tls, folder / "front")
    async with entrance(Endpoint(address.host, address.http_port, address.grpc_port)) as endpoint:
        yield Address(*endpoint)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    root, callers = Authority(folder), Authority(folder, "callers")
    own, app, keys = root.issue("gateway", "gateway"), callers.issue("app"), folder / "keys"
    keys.write_text("# the shop\nfirst-key\r\n\n  second-key\n")
    app = Tls(root.file, app.cert, app.key)
    options = [*flags(own), "--caller-ca", callers.file, "--key-file", keys]
    async with (
        Core(root.issue("scheduler")) as core,
        Replica() as replica,
        fronted(replica.address, root.issue("agent", "agent"), folder) as address,
        Gateway(core, folder, flags=options, caller=app) as gateway,
    ):
        await core.routed({"iris": route("iris", address)})
        yield SimpleNamespace(**locals())
        assert "-key" not in gateway.process.output


@pytest.fixture(params=["rest", "grpc"])
def call(site, request):
    return getattr(site.gateway, request.param)


async def get(port, path, tls, method="GET", **options):
    """On a connection of its own."""
    async with httpx.AsyncClient(verify=tls.client_context(), trust_env=False) as client:
        return await client.request(method, f"https://127.0.0.1:{port}{path}", **options)


async def test_a_caller_with_a_key_is_served_and_the_server_never_sees_the_key(site, call):
    for key in ("Bearer first-key", "bearer second-key"):
        assert (await call("iris", b"x", {"authorization": key}))[:3] == (200, "iris", ":iris_1:")
    assert "seldon-model" in site.replica.headers
    assert "authorization" not in site.replica.headers


@pytest.mark.parametrize("name", ["iris", "ghost"])
async def test_a_missing_or_wrong_key_is_refused_before_any_name_is_looked_up(call, name):
    assert (await call(name))[:2] == (401, "the gateway needs a key: send 'authorization: Bearer KEY'")
    for wrong in ("first", "first-key2", "#"):
        assert (await call(name, b"", {"authorization": f"Bearer {wrong}"}))[:2] == (401, "the gateway refused the key")
    assert (await call(name, b"", {"x-roost-mirror": "mirror"})).status == 401


async def test_a_caller_needs_a_certificate_from_the_callers_root_but_a_probe_needs_nothing(site):
    port, anonymous = site.gateway.port, Tls(site.root.file)
    assert (await get(port, "/v2/health/ready", anonymous)).status_code == 200
    reply = await get(port, "/v2/models/iris", anonymous, headers=KEY)
    assert (reply.status_code, reply.json()) == (401, {"error": "the gateway needs a client certificate"})
    with pytest.raises((httpx.TransportError, ssl.SSLError)):
        await get(port, "/v2/models/iris", site.root.issue("stranger"), headers=KEY)


async def test_a_mirror_works_though_it_has_no_key_or_certificate(site, call):
    site.replica.calls.clear()
    mirror = Mirror((target("shadow", site.address),), 100)
    await site.core.routed({"watched": Route((target("watched", site.address),), mirror)})
    assert (await call("watched", b"", KEY)).status == 200
    await eventually(lambda: "shadow_1" in site.replica.names, "the mirror is called")


async def test_the_client_calls_a_gateway_that_needs_tls_and_a_key(site, monkeypatch):
    variables = {"TLS_CA": site.app.ca, "TLS_CERT": site.app.cert, "TLS_KEY": site.app.key, "GATEWAY_KEY": "first-key"}
    for name, value in variables.items():
        monkeypatch.setenv(f"ROOST_{name}", str(value))
    with Client(gateway=f"https://127.0.0.1:{site.gateway.port}") as client:
        assert (await asyncio.to_thread(client.infer, "iris", [[1]]))["model_name"] == "iris"


async def test_only_a_replica_behind_seldons_agent_is_told_the_copy_in_a_header(site, call):
    site.replica.headers.clear()
    await call("iris", b"x", KEY)
    assert "seldon-internal-model" not in site.replica.headers
    await site.core.routed({"theirs": route("theirs", site.address._replace(is_seldon=True))})
    await call("theirs", b"x", KEY)
    assert "seldon-internal-model" in site.replica.headers


async def test_keys_change_with_no_restart(site):
    async def statuses():
        keys = ("second-key", "third-key")
        return [(await site.gateway.rest("iris", b"", {"authorization": f"Bearer {key}"})).status for key in keys]

    async def changed():
        return await statuses() == [401, 200]

    site.keys.write_text("first-key\nthird-key")
    await eventually(changed, "the new keys apply")


async def test_the_gateways_certificate_changes_with_no_restart(site):
    async def shows(pem):
        _, connection = await asyncio.open_connection("127.0.0.1", site.gateway.port, ssl=site.app.client_context())
        shown = connection.get_extra_info("ssl_object").getpeercert(binary_form=True)
        connection.close()
        return shown == ssl.PEM_cert_to_DER_cert(pem)

    renewed = site.root.issue("gateway", "gateway").cert.read_text()
    await eventually(lambda: shows(renewed), "callers see the new certificate")
    assert (await site.gateway.grpc("iris", b"", KEY)).status == 200


async def test_an_agents_expired_certificate_is_named_and_a_new_one_takes_no_restart(site, tmp_path):
    async def serves():
        return (await site.gateway.grpc("lapsed", b"", KEY)).status == 200

    async with fronted(site.replica.address, site.root.issue("late", "agent"), tmp_path) as address:
        site.root.issue("late", "agent", days=EXPIRED)
        await site.core.routed({"lapsed": route("lapsed", address)})
        for call in (site.gateway.rest, site.gateway.grpc):
            reply = await call("lapsed", b"", KEY)
            assert (reply.status, "certificate has expired" in reply.text) == (503, True), reply
        site.root.issue("late", "agent")
        await eventually(serves, "the front shows the new certificate")


async def test_each_mismatch_with_a_replica_is_named(site, tmp_path):
    async def problem(address):
        await site.core.routed({"odd": route("odd", address)})
        (text,) = {(await call("odd", b"", KEY)).text for call in (site.gateway.rest, site.gateway.grpc)}
        return text

    other = Authority(tmp_path)
    foreign, own = other.issue("agent", "agent"), site.root.issue("wary", "agent")
    for tls, cause in (
        (foreign, "its replica's certificate is not signed by the gateway's trust root"),
        (Tls(other.file, own.cert, own.key), "its replica refused the gateway's certificate"),
    ):
        async with fronted(site.replica.address, tls, tmp_path) as address:
            assert cause in await problem(address)
    plain = site.replica.address.http_port
    assert "its replica has no TLS" in await problem(Address("127.0.0.1", plain, plain))


async def test_a_trust_root_that_is_emptied_admits_no_stranger(site, tmp_path):
    root, own = tmp_path / "trusted.pem", site.root.issue("emptied", "agent")
    root.write_bytes(site.root.file.read_bytes())
    other = Authority(tmp_path)
    foreign = other.issue("gateway", "gateway")

    async def is_admitted():
        with contextlib.suppress(httpx.TransportError, ssl.SSLError):
            return await get(address.http_port, "/v2/models/iris_1", Tls(site.root.file, foreign.cert, foreign.key))

    async with fronted(site.replica.address, Tls(root, own.cert, own.key), tmp_path) as address:
        root.write_text("")
        assert not any([await is_admitted() for _ in range(5)])
        root.write_bytes(other.file.read_bytes())
        await eventually(is_admitted, "the new root applies")


async def test_a_front_whose_server_is_gone_costs_no_request(site, tmp_path):
    async with fronted(nobody(), site.root.issue("bereft", "agent"), tmp_path) as address:
        await site.core.routed({"pair": route("pair", address, site.address), "alone": route("alone", address)})
        for call in (site.gateway.rest, site.gateway.grpc):
            assert {(await call("pair", b"x", KEY)).status for _ in range(16)} == {200}
            reply = await call("alone", b"", KEY)
            assert reply[:2] == (503, "model 'alone' is not serving: none of its replicas could be reached")


async def test_a_request_that_a_server_broke_off_is_not_run_again(site):
    site.replica.calls.clear()
    await site.core.routed({"twice": route("twice", site.address, nobody())})
    reply = await site.gateway.rest("twice", b"crash", KEY)
    assert (reply.status, "may have run" in reply.text, site.replica.names) == (503, True, ["twice_1"])


async def test_a_front_passes_nothing_but_inference_even_for_a_gateway(site):
    site.replica.calls.clear()
    for path in (
        "/v2/repository/models/iris_1/load",
        "/v2/repository/models/iris_1/unload",
        "/v2/repository/index",
        "/models/unload",
        "/v1/completions/../../models/unload",
        "/v2/models/../repository/models/infer",
        "/v2/models/..%2Frepository%2Fmodels%2Firis_1%2Funload%3F/infer",
        f"{SERVICE}RepositoryModelUnload",
        "/inference.model_repository.ModelRepositoryService/RepositoryModelLoad",
    ):
        assert (await get(site.address.http_port, path, site.own, "POST")).status_code == 403
    async with transport.aio_channel(HostPort(site.address.host, site.address.grpc_port), site.own) as channel:
        with pytest.raises(grpc.aio.AioRpcError, match="PERMISSION_DENIED"):
            await channel.unary_unary(f"{SERVICE}RepositoryModelLoad")(b"")
    assert site.replica.calls == []


async def test_a_front_admits_only_gateways(site, tmp_path):
    port, path = site.address.http_port, "/v2/models/iris_1"
    assert (await get(port, path, site.own)).status_code == 200
    foreign = Authority(tmp_path).issue("gateway", "gateway")
    for tls in (Tls(site.root.file), site.root.issue("peer", "agent"), Tls(site.root.file, foreign.cert, foreign.key)):
        with pytest.raises((httpx.TransportError, ssl.SSLError)):
            await get(port, path, tls)


async def test_a_scheduler_that_cannot_be_trusted_is_waited_for_with_the_cause(site):
    async def cause(tls, own=site.own):
        async with Core(tls) as core:
            greeter = Greeter(Settings(HostPort("127.0.0.1", 9000), [HostPort.parse(core.address)], own))
            with structlog.testing.capture_logs() as entries:
                for _ in range(2):
                    await asyncio.to_thread(greeter.explain_absence, core.token)
        (entry,) = entries
        return entry["cause"]

    assert await cause(site.root.issue("stale", days=EXPIRED)) == "its certificate has expired"
    assert await cause(site.root.issue("moved", host="elsewhere")) == "its certificate is not for 127.0.0.1"
    assert "expects TLS" in await cause(site.core.tls, own=Tls())


@pytest.mark.slow
async def test_envoy_itself_refuses_a_scheduler_whose_certificate_is_for_another_host(site, tmp_path):
    core = Core(site.root.issue("honest"))
    await core.__aenter__()
    async with Gateway(core, tmp_path, flags=flags(site.own), caller=site.app) as gateway:
        await core.__aexit__()
        core.tls = site.root.issue("impostor", host="elsewhere")
        core.calls.clear()
        async with core:
            await eventually(lambda: "is not for 127.0.0.1" in gateway.process.output, "the gateway says why")
            assert core.calls == []
        core.tls = site.root.issue("honest")
        async with core:
            await core.routed({})


async def test_a_written_bootstrap_with_tls_is_valid_and_holds_no_key(site, tmp_path):
    file, listen = tmp_path / "envoy.json", HostPort("127.0.0.1", free_port())
    settings = Settings(listen, [HostPort.parse(site.core.address)], site.own, site.callers.file, site.keys)
    process.write_bootstrap(file, settings, None)
    assert not any("first-key" in each.read_text() or "PRIVATE" in each.read_text() for each in tmp_path.iterdir())
    validate = [program.find(), "--mode", "validate", "--config-path", file]
    await asyncio.to_thread(subprocess.run, validate, check=True, capture_output=True)


async def test_settings_that_cannot_work_are_refused_with_the_cause(site, tmp_path):
    def problem(listen="127.0.0.1:9000", keys=None, **options):
        if keys is not None:
            (options.setdefault("key_file", tmp_path / "keys")).write_text(keys)
        with pytest.raises(RoostError) as raised:
            Settings(HostPort.parse(listen), [], **options).check()
        return str(raised.value)

    assert "add --plaintext" in problem("0.0.0.0:9000")
    assert "add --plaintext" in problem("0.0.0.0:9000", tls=Tls(site.root.file))
    assert "--caller-ca needs --tls-cert" in problem(caller_ca=site.root.file)
    assert "--caller-ca needs --tls-cert" in problem(caller_ca=site.root.file, tls=site.own, plaintext=True)
    assert "does not belong" in problem(tls=Tls(None, site.own.cert, site.app.key))
    assert "expired on" in problem(tls=site.root.issue("old", days=EXPIRED))
    assert "cannot read the keys" in problem(key_file=tmp_path / "absent")
    assert "has no key" in problem(keys="# none yet\n")
    assert problem(keys="good\ntwo words").startswith("line 2 of")


async def test_a_key_is_the_openai_clients_api_key_and_its_calls_pass_a_front(site, tmp_path):
    async def chat(key):
        transport = openai.DefaultAsyncHttpxClient(verify=site.app.client_context())
        url = f"https://{site.gateway.address}/v1"
        async with openai.AsyncOpenAI(base_url=url, api_key=key, http_client=transport, max_retries=0) as client:
            return await client.chat.completions.create(model="chat", messages=[])

    async with Talker() as talker, fronted(talker.address, site.root.issue("talker", "agent"), tmp_path) as address:
        await site.core.routed({"chat": route("chat", address, openai=True)})
        assert (await chat("first-key")).model == "chat"
        with pytest.raises(openai.AuthenticationError, match="the gateway refused the key"):
            await chat("wrong")
