from roost.local import members
from tests.support.waiting import until


def test_a_member_that_keeps_dying_gets_longer_pauses_and_its_cause_is_told(tmp_path, monkeypatch):
    monkeypatch.setattr(members, "ROOST", ("/bin/sh", "-c"))
    member = members.Member("agent-0", ["echo 'error: no room'; exit 1"], {}, tmp_path / "log")
    assert until(member.revive, "the first death") == "agent-0 stopped: no room; starting it again"
    assert until(member.revive, "the second death") == "agent-0 stopped: no room; starting it again in 1 s"
    assert (tmp_path / "log").read_text() == "error: no room\n" * 2


def test_a_member_that_ignores_sigterm_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(members, "ROOST", ("/bin/sh", "-c"))
    monkeypatch.setattr(members, "_STOP_SECONDS", 0.1)
    member = members.Member(
        "agent-0", ["trap '' TERM; echo deaf; while :; do /bin/sleep 1; done"], {}, tmp_path / "log"
    )
    until((tmp_path / "log").exists, "it ignores the signal")
    members.stop([member])
    assert member.cause_of_death() == "agent-0 was killed by SIGKILL"
