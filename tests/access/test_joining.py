"""Real agents, gateways and commands, against schedulers that use TLS and named tokens."""

import contextlib
import os
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.access.rig import Authority, create_token, roost
from tests.api.cluster import complaint
from tests.support.agents import AgentProcess
from tests.support.postgres import PostgresServer
from tests.support.processes import ROOST, RoostProcess, SchedulerProcess, SharingScheduler, free_port
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.slow


class Shell(RoostProcess):
    """A line typed on a machine that has Roost and nothing else."""

    def __init__(self, line, folder):
        folder.mkdir()
        self.log = folder.with_suffix(".log")
        env = os.environ | {"PATH": f"{Path(ROOST).parent}:{os.environ['PATH']}"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(["sh", "-c", line], cwd=folder, env=env, stdout=log, stderr=log)


def variables(folder, name=None):
    own = {"ROOST_TLS_CERT": f"{folder}/{name}.pem", "ROOST_TLS_KEY": f"{folder}/{name}.key"} if name else {}
    return {"ROOST_TLS_CA": f"{folder}/ca.pem", **own}


@pytest.mark.parametrize("is_mutual", [False, True], ids=["tls", "mutual"])
def test_one_printed_command_adds_a_machine_and_revoking_its_token_shuts_it_out(tmp_path, is_mutual):
    tls = tmp_path / "state" / "tls"
    roost("certificate", "scheduler", "--host", "127.0.0.1", "--state-dir", tls.parent)
    roost("certificate", "alice", "--dir", tls)
    flags = ["--tls-client-ca", tls / "ca.pem"] if is_mutual else []
    with SchedulerProcess(tmp_path, *flags, env=variables(tls, "scheduler")) as scheduler:
        env = scheduler.client_env | variables(tls, "alice" if is_mutual else None)
        [line] = roost("join", "gpu", "--replica", 2, env=env).splitlines()
        assert scheduler.token not in line
        with Shell(f"{line} --backend none", tmp_path / "machine") as machine:
            until(lambda: '"connected"' in machine.output, "the machine joins")
            assert roost("get", "servers", env=env).splitlines()[1].startswith("gpu ")
            name, role, server = roost("token", "list", env=env).splitlines()[1].split()[:3]
            assert (role, server) == ("agent", "gpu")
            roost("token", "revoke", name, env=env)
            until(lambda: "no longer accepts" in machine.output, "the agent says that it is shut out")
    private = [*tls.glob("*.key"), *(tmp_path / "machine").iterdir()]
    assert {path.stat().st_mode & 0o077 for path in private} == {0}


def test_an_agent_names_a_failed_handshake_and_takes_up_a_renewed_certificate(mutual, authority, tmp_path):
    authority.issue("renewed", "agent/pool", days=-0.001)
    env = variables(authority.folder, "renewed") | {"ROOST_STATE_DIR": str(tmp_path)}
    with (
        AgentProcess(mutual, tmp_path, "--backend", "none", env=env) as agent,
        AgentProcess(mutual, tmp_path, "--backend", "none", replica=1) as plain,
    ):
        until(lambda: "renewed.pem expired on" in agent.output, "the agent names its expired certificate")
        until(lambda: "it expects TLS, and was sent plain text" in plain.output, "the agent names the missing TLS")
        authority.issue("renewed", "agent/pool")
        agent.connected()


def test_an_agent_with_another_servers_token_says_so_and_stops(scheduler, tmp_path):
    env = {"ROOST_TOKEN": create_token(scheduler, "agent", "gpu")}
    with AgentProcess(scheduler, tmp_path, "--backend", "none", env=env) as agent:
        assert agent.process.wait(PATIENCE) == 1
        assert agent.output.endswith("may speak only for the server 'gpu', and not for 'pool'\n")


def test_a_gateway_gets_its_routes_with_a_certificate_alone(mutual, authority, tmp_path):
    tls = authority.issue("gateway", "gateway", hosts=["127.0.0.1"])
    env = variables(authority.folder, "gateway") | {"ROOST_SCHEDULER": mutual.address}
    address = f"127.0.0.1:{free_port()}"

    def knows_there_is_no_such_model():
        with contextlib.suppress(httpx.TransportError):
            return caller.get(f"https://{address}/v2/models/unknown/ready").status_code == 404

    with (
        RoostProcess("gateway", "--listen", address, log=tmp_path / "log", env=env),
        httpx.Client(verify=tls.client_context(), trust_env=False) as caller,
    ):
        until(knows_there_is_no_such_model, "the gateway has its routes")


def test_the_cli_takes_tls_as_flags_and_names_the_role_that_a_call_needs(mutual, authority):
    alice = authority.issue("alice", "viewer")
    flags = ["--scheduler", mutual.address, "--tls-ca", alice.ca, "--tls-cert", alice.cert, "--tls-key", alice.key]
    assert roost("get", "models", "-o", "json", *flags).split() == ["{", '"items":', "[]", "}"]
    refused = subprocess.run([ROOST, "cordon", "pool", *map(str, flags)], capture_output=True, text=True)
    assert refused.stderr == "error: certificate:alice has the role viewer, and Cordon needs admin\n"


def test_half_an_authority_is_never_replaced(tmp_path):
    root = Authority(tmp_path / "tls").root
    (tmp_path / "tls" / "ca.key").unlink()
    assert "ca.key: No such file" in complaint("certificate", "alice", "--dir", tmp_path / "tls")
    assert (tmp_path / "tls" / "ca.pem").read_bytes() == root.cert


def test_an_agent_that_loses_a_scheduler_tries_the_next_one_first(scheduler, tmp_path):
    with SchedulerProcess(tmp_path, env={"ROOST_TOKEN": scheduler.token}) as first:
        env = {"ROOST_SCHEDULER": f"{first.address},{scheduler.address}"}
        with AgentProcess(first, tmp_path, "--backend", "none", env=env) as agent:
            agent.connected()
            first.kill()
            assert agent.connected(times=2).events("waiting for the scheduler") == []


@pytest.mark.programs
def test_an_agents_token_is_as_good_with_the_next_leader(tmp_path):
    with (
        PostgresServer() as postgres,
        SharingScheduler(tmp_path / "first", url := postgres.new_database()) as first,
        SharingScheduler(tmp_path / "second", url) as second,
    ):
        token = create_token(first, "agent", "pool")
        env = {"ROOST_SCHEDULER": f"{first.address},{second.address}", "ROOST_TOKEN": token}
        with AgentProcess(first, tmp_path, "--backend", "none", env=env) as agent:
            agent.connected()
            first.process.terminate()
            assert agent.connected(times=2).events("connected")[-1]["scheduler"] == second.address
