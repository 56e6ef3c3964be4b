"""TLS on the scheduler's port: roles in certificates, renewals, and the line that names each failure."""

from contextlib import closing

import pytest

from roost.connection import Connection
from roost_common.errors import RoostError
from roost_common.tls import PLAINTEXT, Tls, for_client
from roost_proto import seldon_agent_pb2
from tests.access.rig import METHODS, Authority, channel_to, create_token, verdict
from tests.api.cluster import complaint
from tests.support.processes import SchedulerProcess
from tests.support.waiting import until

APPLY, EVENTS = "/roost.v1.Control/Apply", "/roost.v1.Control/GetEvents"
AN_INSTANT_AGO = -0.001  # In days.


def failure(scheduler, tls, host="127.0.0.1"):
    connection = Connection(f"{host}:{scheduler.port}", scheduler.token, None, tls)
    with closing(connection), pytest.raises(RoostError) as caught:
        connection.check()
    return str(caught.value).removeprefix(f"cannot reach the scheduler at {host}:{scheduler.port}: ")


def test_a_certificate_with_a_role_stands_in_for_a_token(mutual, authority):
    with channel_to(mutual, authority.issue("alice", "viewer")) as channel:
        assert [verdict(channel, method) for method in (EVENTS, APPLY)] == ["let in", "PERMISSION_DENIED"]
        assert verdict(channel, APPLY, mutual.token) == "let in"
        assert verdict(channel, EVENTS, "a-guess") == "UNAUTHENTICATED"


def test_a_certificate_with_no_role_opens_no_call_without_a_token(mutual, authority):
    tls = authority.issue("admin")
    with channel_to(mutual, tls) as channel:
        assert {verdict(channel, method, request=b"") for method in METHODS} == {"UNAUTHENTICATED"}
        assert verdict(channel, EVENTS, create_token(mutual, "viewer", tls=tls)) == "let in"


def test_an_agents_certificate_speaks_for_the_server_it_names_or_else_for_any(mutual, authority):
    def may_report(tls, server):
        report = seldon_agent_pb2.ModelEventMessage(serverName=server).SerializeToString()
        with channel_to(mutual, tls) as channel:
            assert verdict(channel, APPLY) == "PERMISSION_DENIED"
            return verdict(channel, "/seldon.mlops.agent.AgentService/AgentEvent", request=report) == "let in"

    own, mapped = authority.issue("pool-0", "agent/pool"), authority.issue("seldon-agents")
    assert [may_report(own, "pool"), may_report(own, "gpu"), may_report(mapped, "gpu")] == [True, False, True]


def test_each_failed_handshake_names_its_cause(mutual, authority, scheduler, tmp_path):
    stranger = Authority(tmp_path / "other").issue("stranger", "admin")
    assert failure(mutual, PLAINTEXT) == "it expects TLS, and was sent plain text: give --tls-ca"
    assert failure(scheduler, Tls(authority.ca)) == "it does not speak TLS: leave out --tls-ca"
    assert failure(mutual, authority.issue("bob"), "localhost") == "its certificate is not for localhost"
    assert failure(mutual, stranger).startswith(f"its certificate is not signed by the trust root {stranger.ca}")
    assert failure(mutual, Tls(authority.ca)) == "it requires a client certificate: give --tls-cert and --tls-key"
    foreign = Tls(authority.ca, stranger.cert, stranger.key)
    assert failure(mutual, foreign) == f"it does not trust the certificate {stranger.cert}"
    late = authority.issue("late", "admin", days=AN_INSTANT_AGO)
    assert failure(mutual, late).startswith(f"the certificate {late.cert} expired on ")


def test_files_that_are_not_what_they_should_be_are_named(authority, tmp_path):
    one, other = authority.issue("one"), authority.issue("other")
    for files, cause in [
        ((tmp_path / "missing", None, None), "cannot read the trust root"),
        ((one.key, None, None), "is not a PEM certificate"),
        ((one.ca, one.cert, other.key), "does not belong to the certificate"),
        ((one.ca, one.key, one.cert), "not a PEM certificate and its unencrypted key"),
        ((one.ca, one.cert, None), "go together"),
        ((None, one.cert, one.key), "needs --tls-ca"),
    ]:
        with pytest.raises(RoostError, match=cause):
            for_client(*files)


def test_certificates_are_replaced_on_both_ends_without_a_restart(tmp_path):
    old, new = Authority(tmp_path / "old"), Authority(tmp_path / "new")
    new.scheduler_flags(), new.issue("alice", "viewer")
    alice = old.issue("alice", "viewer")
    with SchedulerProcess(tmp_path, *old.scheduler_flags(mutual=True)) as scheduler:
        (old.folder / "scheduler.key").write_text("half writ")
        with closing(Connection(scheduler.address, None, None, alice)) as connection:
            connection.check()
            assert "keeping the certificate that was loaded before" in scheduler.output

            for file in new.folder.iterdir():
                (old.folder / file.name).write_bytes(file.read_bytes())
            connection.check()
            assert "loaded a new certificate" in scheduler.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("days", "flags", "cause"),
    [(AN_INSTANT_AGO, [], "expired on"), (1, ["--tls-role", "seldon=agent"], "--tls-role needs --tls-client-ca")],
)
def test_a_scheduler_does_not_start_with_tls_that_cannot_work(tmp_path, days, flags, cause):
    flags = [*flags, *Authority(tmp_path / "tls").scheduler_flags(days=days)]
    assert cause in complaint("scheduler", "--listen", "127.0.0.1:0", "--state-dir", tmp_path / "state", *flags)


@pytest.mark.slow
def test_a_certificate_that_expires_while_the_scheduler_runs_is_named(tmp_path):
    authority = Authority(tmp_path / "tls")
    with SchedulerProcess(tmp_path, *authority.scheduler_flags(days=6 / 86_400)) as scheduler:

        def is_refused():
            with channel_to(scheduler, Tls(authority.ca)) as channel:
                return verdict(channel, EVENTS) == "UNAVAILABLE"

        until(is_refused, "the certificate expires")
        assert failure(scheduler, Tls(authority.ca)) == "its certificate has expired"
