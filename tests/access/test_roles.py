"""What each role's token may do, and what is left of it once it is revoked."""

from types import SimpleNamespace

import grpc
import pytest

import roost as client
from roost_common import transport
from roost_common.roles import Grant, Role
from roost_proto import control_pb2, control_pb2_grpc, seldon_agent_pb2
from roost_scheduler.api import access, permissions
from roost_scheduler.api.tokens import digest_of
from roost_scheduler.core import events
from roost_scheduler.core.machine import Core
from tests.access.rig import METHODS, XDS, channel_to, create_token, revoke_token, roost, verdict
from tests.api.cluster import fresh
from tests.support.processes import SchedulerProcess
from tests.support.scripted import LinkAgent, SeldonAgent
from tests.support.waiting import PATIENCE

STATUS = "/seldon.mlops.scheduler.Scheduler/SchedulerStatus"
READS = {"SchedulerStatus", "GetModels", "GetJobs", "GetEvents", "Explain", "Logs", "SubscribeControlPlane"}
READS |= {f"{verb}{kind}Status" for verb in ("", "Subscribe") for kind in ("Model", "Server", "Experiment")}
DEPLOYS = {"Apply", "Delete", "Scale", "Refresh", "Rollback", "Suspend", "Missing", "Upload"}
DEPLOYS |= {"LoadModel", "UnloadModel", "ServerNotify", "StartExperiment", "StopExperiment"}


def short(methods):
    return {method.rpartition("/")[2] for method in methods}


MAY = {
    "admin": short(METHODS),
    "deployer": READS | DEPLOYS,
    "viewer": READS,
    "agent": {"SchedulerStatus", "Link", "Download", "Subscribe", "AgentEvent", "AgentDrain", "ModelScalingTrigger"},
    "gateway": short([STATUS, XDS, *(method for method in METHODS if ".Gateways/" in method)]),
}


def test_the_table_of_roles_lists_every_call_and_no_other():
    assert set(permissions.ROLES) == set(METHODS)


@pytest.mark.parametrize("token", [None, "a-guess"])
def test_no_call_is_open_to_a_missing_or_wrong_token(scheduler, token):
    with channel_to(scheduler) as channel:
        assert {verdict(channel, method, token) for method in METHODS} == {"UNAUTHENTICATED"}


@pytest.mark.parametrize("role", MAY)
def test_a_role_may_make_its_own_calls_and_is_denied_all_others(scheduler, role):
    token = create_token(scheduler, role, "pool" if role == "agent" else "")
    with channel_to(scheduler) as channel:
        verdicts = {method: verdict(channel, method, token) for method in METHODS}
    assert verdicts == {each: "let in" if short([each]) <= MAY[role] else "PERMISSION_DENIED" for each in METHODS}


def guard_of(**roles):
    """A guard that knows one token for each name, which is also its secret."""
    core = Core([], now=0)
    for name, role in roles.items():
        core.handle(events.CreateToken(name, digest_of(name), Grant(Role(role))), now=0)
    return access.Guard(SimpleNamespace(state=core.state), SimpleNamespace(digest=digest_of("first")), None)


async def test_a_call_that_is_served_but_not_in_the_table_is_denied_even_to_an_admin():
    async def answer(request, context):
        return b""

    server = grpc.aio.server(interceptors=[guard_of()])
    handlers = {"Call": grpc.unary_unary_rpc_method_handler(answer)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("new.Service", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", transport.CHANNEL_OPTIONS) as channel:
        code = await channel.unary_unary("/new.Service/Call")(b"", metadata=transport.bearer("first")).code()
    await server.stop(None)
    assert code.name == "PERMISSION_DENIED"


def test_only_the_roles_that_read_may_read_the_web_page():
    guard = guard_of(**{f"{role}s": role for role in MAY})
    readers = {
        token
        for token in (*(f"{role}s" for role in MAY), "first", "a-guess", "\udcff")
        if guard.may_read(f"Bearer {token}")
    }
    assert readers == {"first", "admins", "deployers", "viewers"}


def agent_with(kind, scheduler, token, server):
    return kind(SimpleNamespace(address=scheduler.address, token=token), server)


async def test_an_agents_token_speaks_only_for_its_own_server(scheduler):
    token = create_token(scheduler, "agent", "own")
    for kind in (LinkAgent, SeldonAgent):
        with pytest.raises(grpc.aio.AioRpcError, match=r"(?s)PERMISSION_DENIED.*only for the server 'own'"):
            await agent_with(kind, scheduler, token, "other").connect()
    with channel_to(scheduler) as channel:
        for method, message in (("AgentEvent", "ModelEventMessage"), ("AgentDrain", "AgentDrainRequest")):
            requests = [getattr(seldon_agent_pb2, message)(serverName=name) for name in ("own", "other")]
            path = f"/seldon.mlops.agent.AgentService/{method}"
            verdicts = [verdict(channel, path, token, request.SerializeToString()) for request in requests]
            assert verdicts == ["let in", "PERMISSION_DENIED"]


async def test_revoking_an_agents_token_ends_its_stream_and_no_other(scheduler):
    names = fresh("gone"), fresh("kept")
    gone, kept = [
        await agent_with(LinkAgent, scheduler, create_token(scheduler, "agent", name, name=name), name).connect()
        for name in names
    ]
    revoke_token(scheduler, names[0])
    error = await gone.ended()
    assert (error.code().name, error.details()) == ("UNAUTHENTICATED", "the token has been revoked")
    with client.Client(scheduler.address, token=scheduler.token) as admin:
        assert {server.name for server in admin.servers() if server.replicas} & set(names) == {names[1]}
    await kept.disconnect()


def test_revoking_a_viewers_token_ends_its_watch_and_its_next_call(scheduler):
    token = create_token(scheduler, "viewer", name=(name := fresh("viewer")))
    with channel_to(scheduler) as channel:
        request = control_pb2.GetModelsRequest(watch=True)
        stub = control_pb2_grpc.ControlStub(channel)
        watch = stub.GetModels(request, metadata=transport.bearer(token), timeout=PATIENCE)
        next(watch)
        revoke_token(scheduler, name)
        with pytest.raises(grpc.RpcError, match="revoked"):
            list(watch)
        assert verdict(channel, STATUS, token) == "UNAUTHENTICATED"


@pytest.mark.parametrize(
    ("name", "role", "server", "cause"),
    [
        ("admin", "admin", "", "already a token"),
        ("Two Words", "viewer", "", "lower-case"),
        ("ci", "owner", "", "is not a role"),
        ("ci", "agent", "", "needs the server"),
        ("ci", "viewer", "pool", "only the agent role"),
    ],
)
def test_a_token_that_makes_no_sense_is_refused(scheduler, name, role, server, cause):
    with pytest.raises(grpc.RpcError, match=cause):
        create_token(scheduler, role, server, name=name)


def test_a_name_is_free_again_once_revoked_and_the_old_secret_stays_dead(scheduler):
    old = create_token(scheduler, "viewer", name=(name := fresh("twice")))
    with pytest.raises(grpc.RpcError, match="already a token"):
        create_token(scheduler, "admin", name=name)
    revoke_token(scheduler, name)
    new = create_token(scheduler, "viewer", name=name)
    with channel_to(scheduler) as channel:
        assert [verdict(channel, STATUS, token) for token in (old, new)] == ["UNAUTHENTICATED", "let in"]


@pytest.mark.slow
def test_named_tokens_outlast_a_kill_and_a_restore_as_hashes_alone(tmp_path):
    with SchedulerProcess(tmp_path) as first:
        kept = roost("token", "create", "ci", "--role", "deployer", env=first.client_env).strip()
        gone = create_token(first, "viewer", name="guest")
        roost("token", "--state-dir", first.state_dir, "revoke", "guest", "--scheduler", first.address)
        first.kill()
        first.start()
        listing = roost("token", "list", env=first.client_env)
        assert [line.split()[:2] for line in listing.splitlines()[1:]] == [["ci", "deployer"]]
        assert roost("token", env=first.client_env).strip() == first.token
        roost("backup", tmp_path / "backup", env=first.client_env)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and kept.encode() in path.read_bytes()]

    roost("restore", tmp_path / "backup", "--state-dir", tmp_path / "second" / "state")
    with SchedulerProcess(tmp_path / "second") as second, channel_to(second) as channel:
        assert [verdict(channel, STATUS, token) for token in (kept, gone)] == ["let in", "UNAUTHENTICATED"]
