"""What is recorded of a caller, and what of its credentials no child process sees."""

import roost
from roost_common.processes import environment_without_token
from tests.access.rig import create_token, revoke_token
from tests.api.cluster import fresh
from tests.standby.pair import manifest


def test_events_say_who_made_each_change(scheduler):
    name, iris = fresh("ci"), fresh("iris")
    with roost.Client(scheduler.address, token=create_token(scheduler, "deployer", name=name)) as deployer:
        deployer.apply(manifest(iris))
        deployer.scale(iris, 1)
        deployer.delete("model", iris)
    revoke_token(scheduler, name)
    with roost.Client(scheduler.address, token=scheduler.token) as admin:
        events = admin.events()
    assert [event.by for event in events if event.name == iris and event.by] == [name] * 3
    tokens = [(event.reason, event.by) for event in events if event.message.startswith(f"token {name}")]
    assert tokens == [("TokenCreated", "admin"), ("TokenRevoked", "admin")]


def test_events_name_a_certificate_that_stood_in_for_a_token(mutual, authority):
    tls = authority.issue("carol", "deployer")
    with roost.Client(mutual.address, tls_ca=tls.ca, tls_cert=tls.cert, tls_key=tls.key) as carol:
        carol.apply(manifest("signed"))
        assert carol.events("model", "signed")[0].by == "certificate:carol"
        carol.delete("model", "signed")


def test_a_server_inherits_no_token_database_or_key(monkeypatch):
    for name in ("ROOST_TOKEN", "ROOST_DATABASE", "ROOST_TLS_KEY"):
        monkeypatch.setenv(name, "secret")
    assert "secret" not in environment_without_token().values()
