"""Needs an NVIDIA GPU that nothing else uses, so it runs only when named: `pytest tests/gpu`."""

import subprocess
from pathlib import Path

import pytest

import roost
from roost_agent import gpus
from roost_agent.backends.mlserver.environment import mlserver_python
from tests.support.agents import START_PATIENCE
from tests.support.jobs import JobCluster, job, pytorch_job
from tests.support.models import python_model
from tests.support.waiting import until

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
MIB, GIB = 2**20, 2**30

DEVICES = """
import torch
print([f"GPU-{torch.cuda.get_device_properties(index).uuid}" for index in range(torch.cuda.device_count())])
"""
TRAINING = """
import torch
torch.distributed.init_process_group("nccl")
line = torch.nn.Linear(2, 1).cuda()
model = torch.nn.parallel.DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(200):
    x = torch.randn(64, 2, device="cuda")
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), x @ torch.tensor([[2.0], [-3.0]], device="cuda") + 1).backward()
    optimizer.step()
print("y = {:.2f}a {:+.2f}b {:+.2f}".format(*line.weight[0].tolist(), line.bias.item()))
torch.distributed.destroy_process_group()
"""
HOARDING = """
import signal, sys, time, torch
signal.signal(signal.SIGTERM, signal.SIG_IGN)
hoard = torch.zeros(int(torch.cuda.mem_get_info()[1] * 0.8), dtype=torch.uint8, device="cuda")
time.sleep(float(sys.argv[1]))
"""
ON_LOAD = """
import torch
self.weights = torch.ones({size}, dtype=torch.uint8, device="cuda")
"""
# The request's first number is an index into the weights.
ON_PREDICT = """
import torch
assert self.weights[torch.tensor(request.inputs[0].data[:1], device="cuda")].item() == 1
"""


def nvidia_smi(field):
    command = ["nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(command, text=True).strip()


def used():
    return int(nvidia_smi("memory.used")) * MIB


def python(*arguments):
    return [mlserver_python(None, REQUIREMENTS), *arguments]


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    python()  # The install takes longer than an agent is waited for.
    with JobCluster(tmp_path_factory.mktemp("gpu")) as cluster:
        cluster.add_agents(1, "--backend", "mlserver", "--requirements", REQUIREMENTS, "--memory", "8Gi", "--gpu", 0)
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """After each test, the device is as empty as it was before."""
    before = used()
    yield shared_cluster
    shared_cluster.client.delete("model", *(status.name for status in shared_cluster.client.models()))
    shared_cluster.clear()
    until(lambda: used() <= before and not shared_cluster.client.models(), "the GPU is empty")


@pytest.fixture
def size(cluster):
    """Of the device, as the scheduler books it."""
    return cluster.client.server("pool").replicas[0].gpus[0].memory


@pytest.fixture
def model(tmp_path):
    def make(name, takes, **spec):
        artifact = python_model(tmp_path / name, on_load=ON_LOAD.format(size=takes), on_predict=ON_PREDICT)
        spec |= {"storageUri": artifact.uri, "requirements": ["python"]}
        return {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "Model", "metadata": {"name": name}, "spec": spec}

    return make


def answers(cluster, name):
    try:
        return cluster.client.infer(name, [[1, 2]])["outputs"][0]["data"] == [6]
    except (roost.InferenceError, roost.Unavailable, roost.NotFound):
        return False


def test_nvml_finds_the_device_and_its_usable_memory(monkeypatch):
    found = gpus.offered({})[0]
    assert found.device == nvidia_smi("uuid")
    assert found.memory == pytest.approx(int(nvidia_smi("memory.free")) * MIB + used(), abs=2 * MIB)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", found.device[:12])
    assert gpus.offered({}) == (found,)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpus.offered({}) == ()


def test_a_worker_sees_the_device_only_if_it_was_given_it(cluster):
    cluster.client.apply_and_wait(job("with", python("-c", DEVICES), gpus=1), job("without", python("-c", DEVICES)))
    assert (cluster.output("with")[0][-1], cluster.output("without")[0][-1]) == (str([nvidia_smi("uuid")]), "[]")


def test_a_pytorch_job_trains_over_nccl(cluster, tmp_path):
    (script := tmp_path / "train.py").write_text(TRAINING)
    container = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    command = python("-m", "torch.distributed.run", script)
    cluster.client.apply_and_wait(pytorch_job("fit", command, roles={"Master": 1}, container=container))
    assert "y = 2.00a -3.00b +1.00" in cluster.output("fit")[0]


def test_a_deleted_job_leaves_the_whole_device_to_the_next(cluster, size):
    container = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    stubborn = pytorch_job("first", python("-c", HOARDING, 600), roles={"Master": 1}, container=container, grace=1)
    cluster.client.apply(stubborn)
    until(lambda: used() > size / 2, "the first fills the GPU", START_PATIENCE)
    cluster.client.apply(job("second", python("-c", HOARDING, 0), gpus=1))
    cluster.says("second", "GPU")
    cluster.client.delete("job", "first")
    cluster.reaches("second", "Succeeded", START_PATIENCE, attempt=1)


def test_models_share_the_device_and_one_that_leaves_makes_room(cluster, model, size):
    share = size * 2 // 5
    first, second, third = (model(name, share, gpuMemory=share) for name in ("first", "second", "third"))
    cluster.client.apply_and_wait(first, second)
    cluster.client.apply(third)
    assert "GPU" in cluster.client.model("third").reason
    cluster.client.delete("model", "first")
    until(lambda: answers(cluster, "third"), "the third serves")
    assert not [event for event in cluster.client.events("model", "third") if event.reason == "LoadFailed"]
    cluster.client.delete("model", "third")
    until(lambda: used() < share * 1.5, "its memory is free")
    assert answers(cluster, "second")


def test_an_important_job_takes_the_device_from_a_model_and_gives_it_back(cluster, model, size):
    cluster.client.apply_and_wait(model("modest", size * 3 // 4, gpus=1))
    cluster.client.apply(job("urgent", python("-c", HOARDING, 0), gpus=1, priority=10))
    cluster.reaches("urgent", "Succeeded", START_PATIENCE, attempt=1)
    until(lambda: answers(cluster, "modest"), "the model is back", START_PATIENCE)


def test_a_model_that_does_not_fit_fails_and_keeps_nothing(cluster, model, size, tmp_path):
    cluster.client.apply_and_wait(model("bystander", MIB, gpuMemory=GIB))
    greedy = model("greedy", size // 2, gpuMemory=GIB)
    python_model(tmp_path / "greedy", on_load=ON_LOAD.format(size=size // 2) + "self.more = self.weights + 1")
    with pytest.raises(roost.WaitFailed, match="CUDA out of memory"):
        cluster.client.apply_and_wait(greedy)
    until(lambda: used() < size / 4, "what it took is free")
    assert answers(cluster, "bystander")


def test_a_fault_in_one_models_kernel_does_not_break_the_others_for_good(cluster, model):
    cluster.client.apply_and_wait(*(model(name, MIB, gpuMemory=GIB) for name in ("culprit", "bystander")))
    with pytest.raises((roost.InferenceError, roost.Unavailable)):
        cluster.client.infer("culprit", [[GIB]])
    until(lambda: answers(cluster, "bystander") and answers(cluster, "culprit"), "both serve again", 40)
