"""The jobs in examples/jobs. PyTorch runs in the Python that TORCH_PYTHON names."""

import os
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.jobs import worker_processes
from tests.support.waiting import PATIENCE, until

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "jobs"
TORCH_PYTHON = ROOT / os.environ.get("TORCH_PYTHON", ".tools/torch/bin/python")
FITTED = "y = 2.00a -3.00b +1.00"


def training(*arguments):
    assert TORCH_PYTHON.exists(), f"set TORCH_PYTHON to a Python that has torch; there is no {TORCH_PYTHON}"
    manifest = yaml.safe_load((EXAMPLES / "pytorch.yaml").read_text())
    (container,) = manifest["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"]
    container |= {"command": [str(word) for word in (TORCH_PYTHON, *arguments)], "workingDir": str(EXAMPLES)}
    container["env"] = [{"name": "GLOO_SOCKET_IFNAME", "value": "lo"}]
    return manifest


def finished(cluster, **fields):
    status = cluster.reaches("regression", "Succeeded", patience=4 * PATIENCE, active=0, **fields)
    assert {worker.replica for worker in status.workers} == {"pool/0", "pool/1"}
    output = cluster.output("regression")
    assert FITTED in output[0]
    assert FITTED in output[1]
    return output


@pytest.mark.programs
@pytest.mark.parametrize("launcher", [(), ("-m", "torch.distributed.run")], ids=["plain", "torchrun"])
def test_a_two_worker_pytorch_job_trains_to_completion_on_two_agents(cluster, launcher):
    cluster.client.apply(training(*launcher, "train.py"))
    assert "rank 1 of 2 starts after step 0" in finished(cluster, attempt=1)[1]


@pytest.mark.programs
def test_a_pytorch_job_trains_to_completion_after_a_worker_is_killed_midway(cluster, tmp_path):
    checkpoint = tmp_path / "checkpoint.pt"
    cluster.client.apply(training("train.py", "--checkpoint", checkpoint, "--pause", 0.03))
    until(checkpoint.exists, "training is under way", 4 * PATIENCE)
    next(each for each in worker_processes(cluster.folder) if each.environ()["RANK"] == "1").kill()

    output = finished(cluster, attempt=2, failures=1)
    (resumed,) = [line for line in output[1] if line.startswith("rank 1 of 2 starts after step")]
    assert 0 < int(resumed.split()[-1]) < 100


@pytest.mark.slow
def test_the_short_example_and_the_elastic_one_run_as_they_stand(own_cluster, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    own_cluster.add_agents(1, env={"PATH": path, "TMPDIR": str(tmp_path)})
    own_cluster.client.apply_and_wait(EXAMPLES / "hello.yaml", EXAMPLES / "elastic.yaml", timeout=PATIENCE)

    assert own_cluster.output("hello") == {0: ["worker 0 of 2"], 1: ["worker 1 of 2"]}
    output = own_cluster.output("elastic")
    assert len(output) > 1
    assert sum(map(len, output.values())) == 100
