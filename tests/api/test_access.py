"""Who may call, where the scheduler agrees to listen, and what it keeps to itself."""

import stat

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from roost_common import transport
from roost_proto import scheduler_pb2 as pb
from roost_proto import scheduler_pb2_grpc
from tests.api.cluster import complaint, model, refusal
from tests.support.processes import SchedulerProcess, free_port
from tests.support.scripted import open_channel

SECRET = "hunter2hunter2"


async def served_methods(channel):
    """What reflection lists, which it does without a token."""
    stream = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo()

    async def ask(**question):
        await stream.write(reflection_pb2.ServerReflectionRequest(**question))
        return await stream.read()

    methods = []
    for listed in (await ask(list_services="")).list_services_response.service:
        files = (await ask(file_containing_symbol=listed.name)).file_descriptor_response.file_descriptor_proto
        for file in map(FileDescriptorProto.FromString, files):
            services = [service for service in file.service if f"{file.package}.{service.name}" == listed.name]
            methods += [f"/{listed.name}/{method.name}" for service in services for method in service.method]
    return methods


async def test_every_call_but_health_and_reflection_needs_the_token(cluster):
    token = cluster.scheduler.token
    guarded = [method for method in await served_methods(cluster.channel) if not method.startswith("/grpc.")]
    assert {"/roost.agent.v1.Agents/Link", "/roost.v1.Control/Backup"} < set(guarded)
    guarded += ["/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources"]
    for method in guarded:
        for header in (None, "Bearer ", f"Bearer {token[:-1]}", f"Bearer {token}x", f"Basic {token}"):
            call = cluster.channel.unary_stream(method)(b"", metadata=[("authorization", header)] if header else ())
            code, message = await refusal(call)
            assert code == "UNAUTHENTICATED", method
            assert token not in message

    health = await health_pb2_grpc.HealthStub(cluster.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING


async def test_only_a_stream_that_is_let_in_gets_the_go_ahead(cluster):
    link = cluster.channel.stream_stream("/roost.agent.v1.Agents/Link")
    refused, let_in = (link(metadata=transport.bearer(token)) for token in ("a-guess", cluster.scheduler.token))
    assert [transport.GO_AHEAD in await call.initial_metadata() for call in (refused, let_in)] == [False, True]
    let_in.cancel()


def test_the_token_and_the_store_are_for_their_owner_alone(shared_scheduler):
    folder = shared_scheduler.state_dir
    private = [folder, folder / "token", *folder.glob("store.db*")]
    assert {path.name: stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private} == {p.name: 0 for p in private}
    assert shared_scheduler.token not in shared_scheduler.output


async def test_no_auth_asks_for_no_token(tmp_path):
    with SchedulerProcess(tmp_path, "--no-auth") as scheduler:
        async with open_channel(scheduler.address) as channel:
            status = await scheduler_pb2_grpc.SchedulerStub(channel).SchedulerStatus(pb.SchedulerStatusRequest())
    assert status.applicationVersion


@pytest.mark.parametrize(
    ("flags", "naming"), [((), "--plaintext"), (("--no-auth", "--plaintext"), "--no-auth")], ids=["plain", "no-auth"]
)
def test_off_loopback_the_scheduler_refuses_to_be_open(tmp_path, flags, naming):
    assert naming in complaint("scheduler", "--listen", f"0.0.0.0:{free_port()}", "--state-dir", tmp_path / "s", *flags)
    assert not (tmp_path / "s").exists()


def test_a_port_in_use_is_one_line(shared_scheduler, tmp_path):
    line = complaint("scheduler", "--listen", shared_scheduler.address, "--state-dir", tmp_path)
    assert f"{shared_scheduler.address}: address already in use" in line


def test_a_state_folder_in_use_is_one_line(shared_scheduler):
    line = complaint("scheduler", "--listen", f"127.0.0.1:{free_port()}", "--state-dir", shared_scheduler.state_dir)
    assert f"{shared_scheduler.state_dir} is already in use" in line


async def all_that_is_shown(cluster):
    explanations = [await cluster.explain(name) for name in await cluster.models()]
    return f"{await cluster.everything()} {explanations} {cluster.scheduler.output}"


URIS_WITH_SECRETS = {
    "password": "https://user:{}@models.invalid/iris",
    "token as user": "https://{}@models.invalid/iris",
    "key with a slash": "s3://AKIAEXAMPLE:wJal/{}@bucket/iris",
    "aws signature": "https://models.invalid/iris?X-Amz-Expires=60&X-Amz-Signature={}",
    "azure signature": "https://models.invalid/iris?sv=1&sig={}",
    "rclone connection string": ":s3,access_key_id=AKIAEXAMPLE,secret_access_key={}:bucket/iris",
}


@pytest.mark.parametrize("kind", URIS_WITH_SECRETS)
async def test_a_credential_in_a_uri_is_refused_or_hidden(cluster, iris, kind):
    secret, agent = f"{SECRET}{iris}x", await cluster.connect()
    uri = URIS_WITH_SECRETS[kind].format(secret)
    try:
        await cluster.serve(model(iris, uri))
        shown = await all_that_is_shown(cluster)
        assert agent.told("load")[0].model.modelSpec.uri == uri
    except grpc.aio.AioRpcError as error:
        shown = error.details()
    assert not shown.count(secret)


async def test_a_signature_is_hidden_when_an_agents_error_repeats_it(cluster, iris):
    secret = f"{SECRET}{iris}x"
    uri = URIS_WITH_SECRETS["aws signature"].format(secret)
    (await cluster.connect()).failures[uri] = f"GET {uri} answered 403"
    await cluster.apply(model(iris, uri))
    assert "answered 403" in (await cluster.reaches(iris, "ModelFailed")).state.reason
    assert not (await all_that_is_shown(cluster)).count(secret)


async def test_the_credentials_of_an_adopted_model_are_not_shown(cluster, iris):
    secret, agent = f"{SECRET}{iris}x", cluster.new_agent()
    uri = URIS_WITH_SECRETS["password"].format(secret)
    agent.bring(model(iris, uri, storageConfig={"storageRcloneConfig": f"secret_access_key: {secret}"}))
    await agent.connect()
    await cluster.reaches(iris, "ModelAvailable")
    assert not (await all_that_is_shown(cluster)).count(secret)


async def test_a_hidden_signature_cannot_be_applied_in_place_of_the_real_one(cluster, iris):
    await cluster.apply(model(iris, URIS_WITH_SECRETS["aws signature"].format("abc")))
    code, message = await refusal(cluster.apply((await cluster.newest(iris)).modelDefn))
    assert code == "INVALID_ARGUMENT"
    assert "give the whole URI" in message
