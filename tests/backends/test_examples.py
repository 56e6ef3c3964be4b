"""The Triton and llama.cpp examples, run as their README says."""

import json
import re
import shlex

import pytest

from roost_common.processes import ProcessGroup
from tests.local.rig import REPOSITORY, Terminal, shell_blocks
from tests.placement.rig import Cluster
from tests.support.language_models import tiny_gguf

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def empty_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("examples")) as cluster:
        yield cluster


def run_example(cluster, heading, folder):
    """`make programs` has done any installing that comes before the agent's command."""
    setup, commands = shell_blocks("examples/README.md", heading)
    terminal = Terminal(folder, cluster.scheduler.client_env | {"ROOST_GATEWAY": cluster.gateway})
    with ProcessGroup(shlex.split(setup.splitlines()[-1]), cwd=REPOSITORY, env=terminal.env):
        return terminal.run(commands.replace("127.0.0.1:9000", cluster.gateway))


def test_the_triton_example(empty_cluster):
    printed = run_example(empty_cluster, "A Triton model", REPOSITORY)

    reply = json.loads(printed[printed.index("{") :])
    [tensor] = reply["outputs"]
    assert reply["model_name"] == "softmax"
    assert tensor["data"] == pytest.approx([0.0900, 0.2447, 0.6652], abs=1e-4)


def test_the_llamacpp_example_with_a_tiny_model_in_place_of_its_download(empty_cluster, tmp_path):
    folder = tiny_gguf(tmp_path / "examples/llamacpp/tiny.gguf", word="warmth").parent
    manifest = (REPOSITORY / "examples/llamacpp/chat.yaml").read_text()
    (folder / "chat.yaml").write_text(re.sub(r"hf://\S+", "tiny.gguf", manifest))

    printed = run_example(empty_cluster, "A language model on llama.cpp", tmp_path)

    assert printed.count('"content":" warmth"') == 60
