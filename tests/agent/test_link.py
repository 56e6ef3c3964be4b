"""The agent against a real scheduler, with `--backend none`."""

import signal

import pytest
from typer.testing import CliRunner

from roost.cli.agent import commands
from roost_common.errors import RoostError
from tests.agent.driving import Scheduler
from tests.support.agents import AgentProcess
from tests.support.processes import free_port
from tests.support.waiting import until


@pytest.fixture
def scheduler(tmp_path):
    with Scheduler(tmp_path) as scheduler:
        yield scheduler


def agent_of(scheduler, folder, *flags, **options):
    return AgentProcess(scheduler, folder, "--backend", "none", *flags, **options)


def last_words(agent, status=1):
    assert agent.process.wait(30) == status
    assert "Traceback" not in agent.output
    return agent.output.splitlines()[-1]


def test_an_agent_announces_what_it_is_told_and_gives_way_to_a_newer_one(scheduler, tmp_path):
    env = {"ROOST_MEMORY": "1.5Gi", "ROOST_SCHEDULER": f"127.0.0.1:{free_port()},{scheduler.address}"}
    with agent_of(scheduler, tmp_path, "--capability", "onnx", "--label", "zone=a", env=env) as first:
        first.connected()
        [replica] = scheduler.replicas()
        assert (replica.totalMemoryBytes, replica.capabilities, replica.host) == (3 * 2**29, ["onnx"], "")
        assert replica.labels == {"zone": "a"}
        with agent_of(scheduler, tmp_path / "second") as second:
            assert last_words(first, status=5) == "error: displaced: another agent has connected as pool/0"
            second.connected()


@pytest.mark.slow
def test_an_agent_waits_quietly_for_its_scheduler_and_its_token_and_outlasts_a_restart(scheduler, tmp_path):
    scheduler.kill()
    late = tmp_path / "late"
    with agent_of(scheduler, tmp_path, "--state-dir", late) as agent:
        until(lambda: agent.events("waiting for the scheduler"), "the agent says that it waits")
        scheduler.start()
        until(lambda: "needs a token" in agent.output, "the agent asks for a token")
        late.mkdir()
        (late / "token").symlink_to(scheduler.state_dir / "token")
        agent.connected()
        assert len(agent.events("waiting for the scheduler")) == 2

        scheduler.load("iris")
        scheduler.reaches("iris", "ModelAvailable")
        scheduler.kill()
        scheduler.start()
        agent.connected(times=2)
        scheduler.reaches("iris", "ModelAvailable")

        scheduler.kill()
        until(lambda: len(agent.events("lost the scheduler")) == 2, "the agent notices")
        agent.process.send_signal(signal.SIGINT)
        assert agent.process.wait(20) == 0


def test_a_wrong_token_is_one_line(scheduler, tmp_path):
    with agent_of(scheduler, tmp_path, "--token", "hush") as agent:
        assert "does not accept the token given" in last_words(agent)
        assert len(agent.output.splitlines()) == 1
        assert "hush" not in agent.output


@pytest.mark.slow
def test_on_sigterm_models_move_before_the_agent_goes_unless_it_is_told_twice(scheduler, tmp_path):
    with agent_of(scheduler, tmp_path) as first:
        scheduler.load("iris")
        scheduler.reaches("iris", "ModelAvailable")
        with agent_of(scheduler, tmp_path, replica=1) as second:
            second.connected()
            first.process.terminate()
            assert first.process.wait(20) == 0
            status = scheduler.statuses()["iris"]
            assert (status.state.availableReplicas, 1 in status.modelReplicaState) == (1, True)

            first.start()
            first.connected().process.send_signal(signal.SIGSTOP)
            second.process.terminate()
            until(lambda: second.events("leaving"), "the agent starts to drain")
            second.process.terminate()
            assert second.process.wait(20) == 0
            assert second.events("stopping without waiting")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--memory", "lots"], "--memory"),
        (["--cache-size", "-1"], "--cache-size"),
        (["--gpu", "first"], "INDEX or INDEX=SIZE"),
        (["--gpu", "0=0"], "must have some memory"),
        (["--gpu", "0=1Gi", "--gpu", "0=2Gi"], "given twice"),
        (["--gpu", "0=1Gi", "--no-gpus"], "contradict"),
        (["--gpu", "0=1Gi", "--attach", "127.0.0.1:1"], "cannot go with --attach"),
        (["--cpus", "nan"], "--cpus"),
        (["--worker-lease", "0"], "--worker-lease"),
        (["--label", "zone"], "KEY=VALUE"),
        (["--advertise", "host:80"], "with no port"),
        (["--server", "../up"], "--server '../up' must be"),
    ],
)
def test_a_bad_flag_is_one_line(flags, complaint):
    with pytest.raises(RoostError, match=complaint):
        CliRunner().invoke(commands, ["agent", "--server", "pool", *flags], catch_exceptions=False)
