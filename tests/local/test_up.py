"""One `roost up`, from its welcome to its end, with the examples and the README run against it on the way."""

import json
import re
import signal
import socket
import subprocess

import httpx
import pytest

import roost
from roost_agent import machine
from roost_common.processes import ProcessGroup
from tests.local.rig import ANY_PORTS, end, shell_blocks
from tests.support.agents import START_PATIENCE
from tests.support.models import ROWS, python_model
from tests.support.processes import ROOST, RoostProcess
from tests.support.waiting import until


def reply_in(output):
    return json.JSONDecoder().raw_decode(output, output.index("{"))[0]["outputs"][0]["data"]


def answer(client, model, rows=((1,),)):
    try:
        return client.infer(model, [list(row) for row in rows])["outputs"][0]["data"]
    except roost.Unavailable:
        return None


def test_the_readmes_first_model_works_straight_after_the_welcome(terminal):
    start, deploy = shell_blocks("README.md", "A first model")
    assert start == "roost up\n"
    assert [deploy] == shell_blocks("examples/README.md", "A scikit-learn model")
    assert reply_in(terminal.run(deploy)) == [0]


@pytest.mark.programs
def test_the_readmes_curl_command_gets_a_prediction(up, terminal):
    terminal.run(shell_blocks("README.md", "A first model")[1])
    (command,) = shell_blocks("README.md", "From an application")
    assert reply_in(terminal.run(command.replace("127.0.0.1:9000", up.exports["ROOST_GATEWAY"]))) == [0]


def test_the_welcome_leads_to_the_web_page(up):
    page, token = re.search(r"web page +(\S+)#token=(\S+)", up.output).groups()
    overview = httpx.get(f"{page}api/overview", headers={"Authorization": f"Bearer {token}"}, trust_env=False).json()
    assert [replica["name"] for replica in overview["replicas"]["rows"]] == ["mlserver/0", "mlserver/1"]


def test_the_agents_divide_the_memory_and_keep_their_logs_off_the_screen(up):
    with up.client() as client:
        assert [replica.memory for replica in client.server("mlserver").replicas] == [machine.memory() // 2] * 2
    assert "stands in for every image" in up.output
    assert "connected" not in up.output
    assert "connected" in (up.state_dir / "logs/agent-1.log").read_text()


def test_the_custom_model_example(terminal):
    (commands,) = shell_blocks("examples/README.md", "A custom Python model")
    assert reply_in(terminal.run(commands)) == [2, 4, 6]


def test_the_experiment_example(up, terminal):
    (commands,) = shell_blocks("examples/README.md", "An experiment")
    assert "70%" in terminal.run(commands)
    with up.client() as client:
        for product in ([2], [3]):
            until(lambda product=product: answer(client, "trial.experiment") == product, "each candidate answers")


def test_the_canary_example(up, terminal):
    (commands,) = shell_blocks("examples/README.md", "A canary")
    assert reply_in(terminal.run(commands)) in ([10], [11])
    with up.client() as client:
        until(lambda: answer(client, "price") and client.model("price").rolled_out, "the canary passes")
        assert [event.message for event in client.events("model", "price") if event.reason == "Canary"] == [
            "version 2 takes 25% of traffic",
            "version 2 takes 50% of traffic",
        ]
        assert answer(client, "price") == [11]
        client.wait(client.rollback("price"))
        assert answer(client, "price") == [10]


@pytest.mark.programs
def test_the_readmes_grpcurl_commands_list_load_watch_and_delete(up, terminal, tmp_path):
    terminal.run(shell_blocks("README.md", "A first model")[1])
    (commands,) = shell_blocks("README.md", "With grpcurl")
    listing, variables, load, watch, delete = commands.replace("127.0.0.1:9004", up.exports["ROOST_SCHEDULER"]).split(
        "\n\n"
    )
    assert "seldon.mlops.scheduler.Scheduler" in terminal.run(listing).split()
    terminal.run(f"{variables}\n{load}")

    seen = tmp_path / "watch"

    def has_seen(state):
        return any('"flowers"' in status and state in status for status in seen.read_text().split("\n}\n"))

    watching = ["sh", "-ec", f"{variables}\n{watch}"]
    with seen.open("w") as file, ProcessGroup(watching, env=terminal.env, stdout=file), up.client() as client:
        until(lambda: has_seen("ModelAvailable"), "grpcurl shows the model as available")
        assert answer(client, "flowers", ROWS) == [0, 1, 2]
        terminal.run(f"{variables}\n{delete}")
        until(lambda: has_seen("ModelTerminated"), "grpcurl shows the model's end")


def refusal(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=START_PATIENCE)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


def test_a_state_folder_in_use_is_one_line(up):
    line = refusal(ROOST, "up", "--state-dir", up.state_dir, *ANY_PORTS)
    assert line == f"error: the state folder {up.state_dir} is already in use by another Roost process"


def test_a_scheduler_that_dies_is_started_again(up, terminal):
    up.member("scheduler").kill()
    until(lambda: "scheduler was killed by SIGKILL" in up.output, "the death is told")
    until(lambda: "Ready" in terminal.attempt("roost get servers").stdout, "the scheduler and its agents are back")


@pytest.mark.slow
def test_ctrl_c_moves_nothing_and_the_next_start_has_the_models_back(up, tmp_path):
    artifact = python_model(tmp_path / "sums")
    spec = {"storageUri": artifact.uri, "requirements": ["python"]}
    manifest = {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "Model", "metadata": {"name": "sums"}, "spec": spec}
    with up.client() as client:
        client.wait(client.apply(manifest))
    held = set(up.state_dir.glob("agents/*/models/sums*"))
    assert len(held) == 1

    assert end(up, signal.SIGINT) == 0
    assert up.output.endswith("Roost has stopped.\n")
    assert set(up.state_dir.glob("agents/*/models/sums*")) == held

    up.start()
    with up.client() as client:
        assert answer(client, "sums", ROWS) == pytest.approx(artifact.expected)


def test_no_process_outlives_a_kill(up):
    assert end(up, signal.SIGKILL) == -signal.SIGKILL


@pytest.mark.parametrize("flag", ["--listen", "--gateway"])
def test_a_port_in_use_is_one_line(flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = refusal(ROOST, "up", *ANY_PORTS, flag, address)
    assert line == f"error: cannot listen on {address}: address already in use; choose another address with {flag}"


def test_a_missing_extra_is_one_line(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['uv'] = sys.modules['fsspec'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    line = refusal(ROOST, "up", *ANY_PORTS)
    assert line == "error: a local cluster needs fsspec, uv: install Roost with its extra, as 'roost[local]'"


def test_a_process_that_cannot_start_stops_the_rest_with_its_own_reason(tmp_path):
    (tmp_path / "agents").write_text("not a folder")
    line = refusal(ROOST, "up", "--state-dir", tmp_path, "--replicas", "1", *ANY_PORTS)
    assert line.startswith(f"error: agent-0 stopped: cannot use {tmp_path}/agents/mlserver-0 as the work folder")


def test_sigterm_while_it_starts_leaves_no_process(tmp_path):
    command = ("up", "--state-dir", tmp_path / "state", "--replicas", "1", *ANY_PORTS)
    with RoostProcess(*command, log=tmp_path / "up.log") as up:
        until(lambda: len(up.children()) >= 6, "it has started its members")
        assert end(up, signal.SIGTERM) == 0
