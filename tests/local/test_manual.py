"""Runs the commands that the pages under docs/ show. The README's are in test_up.py, and the guide's in tests/week."""

import json
import re
import shlex
import shutil
import sys

import pytest

from roost_common.processes import ProcessGroup
from tests.local.rig import REPOSITORY, Terminal, shell_blocks
from tests.support.processes import SchedulerProcess, free_port, listens
from tests.support.waiting import until

pytestmark = pytest.mark.slow

FLOWER = {"name": "x", "shape": [1, 4], "datatype": "FP64", "data": [5.1, 3.5, 1.4, 0.2]}


def opening_block(page, language="sh"):
    return re.search(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def reader(up, tmp_path_factory):
    """The terminal of someone who has deployed the README's model."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(REPOSITORY / "examples", folder / "examples")
    terminal = Terminal(folder, up.exports)
    terminal.run(shell_blocks("README.md", "A first model")[1])
    return terminal


def test_the_command_lines_page(reader):
    looks = reader.run(opening_block("docs/cli.md"))
    assert "Nothing is waiting." in looks
    assert "model/iris is ModelAvailable" in looks

    (reader.folder / "request.json").write_text(json.dumps({"inputs": [FLOWER]}))
    reader.run("roost apply -f examples/experiment --wait")
    (inferences,) = shell_blocks("docs/cli.md", "Inference")
    assert reader.run(inferences).count('"outputs"') == 2


def test_the_clients_page(reader):
    program = shlex.join([sys.executable, "-c", opening_block("docs/client.md", "python")])
    assert reader.run(f"cd examples/iris && {program}") == "[0]\n"


@pytest.mark.programs
def test_the_call_on_the_serving_page(up, reader):
    (call,) = shell_blocks("docs/serving.md", "The Open Inference Protocol")
    assert "x-seldon-route: :iris_1:" in reader.run(call.replace("127.0.0.1:9000", up.exports["ROOST_GATEWAY"]))


def test_the_jobs_page(reader):
    start, commands = opening_block("docs/jobs.md").split("\n", 1)
    assert start.startswith("roost up ")
    assert reader.run(commands).endswith("[worker 0] worker 0 of 2\n[worker 1] worker 1 of 2\n")


def test_the_tokens_on_the_security_page(reader):
    (commands,) = shell_blocks("docs/security.md", "Tokens and roles")
    printed = reader.run(commands)
    assert re.search(r"^gpu-0 +agent +gpu ", printed, re.MULTILINE)
    assert printed.endswith("token/ci revoked\n")


def test_tls_and_joining_on_the_security_page(tmp_path):
    port, terminal = free_port(), Terminal(tmp_path, {"ROOST_STATE_DIR": str(tmp_path / "state")})
    blocks = shell_blocks("docs/security.md", "TLS") + shell_blocks("docs/security.md", "Adding a machine")
    tls, certificates, join = (
        re.sub(r"0\.0\.0\.0|roost\.internal", "127.0.0.1", block).replace(":9004", f":{port}") for block in blocks
    )
    issue, serve, use = tls.split("\n", 2)
    terminal.run(issue)
    with ProcessGroup(["sh", "-ec", serve], env=terminal.env, cwd=tmp_path):
        until(lambda: listens(port), "the scheduler listens")
        printed = terminal.run(use + certificates + join)
    assert printed.startswith("NAME ")
    assert "roost agent --server gpu --replica 2" in printed


def test_a_backup_is_made_and_restored(reader, tmp_path):
    (commands,) = shell_blocks("docs/operations.md", "Backup and restore")
    backup, into_a_folder, _into_a_database = commands.splitlines()
    reader.run(backup)
    reader.run(into_a_folder.replace("DIR", str(tmp_path / "state")))
    with SchedulerProcess(tmp_path) as restored:
        assert "iris" in Terminal(tmp_path, restored.client_env).run("roost get models").split()
