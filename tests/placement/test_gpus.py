import pytest

from tests.placement.rig import model
from tests.support.agents import START_PATIENCE, gone
from tests.support.models import python_model
from tests.support.waiting import until

GIB = 2**30
TELLER = """
import os
from mlserver import MLModel
from mlserver.codecs import StringCodec
from mlserver.types import InferenceResponse

class Teller(MLModel):
    async def predict(self, request):
        devices = StringCodec.encode_output("devices", [os.environ["CUDA_VISIBLE_DEVICES"]])
        return InferenceResponse(model_name=self.name, outputs=[devices])
"""
# What Roost calls of PyTorch, for a machine with no GPU.
STAND_IN_FOR_CUDA = """
import sys, types

def synchronize():
    if cuda.has_faulted:
        raise RuntimeError("CUDA error: device-side assert triggered")

cuda = sys.modules["torch.cuda"] = types.SimpleNamespace(
    is_initialized=lambda: True, has_faulted=False, synchronize=synchronize, empty_cache=pathlib.Path("{emptied}").touch
)
"""
FAULT = """
import sys
sys.modules["torch.cuda"].has_faulted = True
sys.modules["torch.cuda"].synchronize()
"""


@pytest.fixture
def teller(tmp_path):
    (tmp_path / "model.py").write_text(TELLER)
    return tmp_path


def test_each_copy_sees_the_device_that_it_was_given_and_no_other(cluster, teller):
    agent = cluster.agents[0]
    halves = [model(name, teller, gpuMemoryBytes=4 * GIB) for name in ("half-a", "half-b")]
    cluster.serve(model("whole", teller, gpus=1), *halves, model("plain", teller, selector={"side": "left"}))
    [whole], [half] = cluster.answer("whole"), cluster.answer("half-a")
    assert {whole, half} == {"0", "3"}
    assert (cluster.answer("half-b"), cluster.answer("plain")) == ([half], [""])

    cluster.apply(model("extra", teller, gpus=1))
    assert "GPU" in cluster.scheduler.reaches("extra", "ScheduleFailed").state.reason

    servers = [agent.server_process(device) for device in (whole, half)]
    cluster.clear()
    assert all(map(gone, servers))


@pytest.mark.slow
def test_a_server_on_two_devices_comes_back_and_takes_no_other_copy_with_it(cluster, teller):
    cluster.serve(model("pair", teller, gpus=2), model("bystander", teller, selector={"side": "left"}))
    assert cluster.answer("pair") == ["0,3"]
    cluster.agents[0].server_process("0,3").kill()
    until(lambda: cluster.loads("pair") == 2 and cluster.ask("pair").is_success, "it is back", START_PATIENCE)
    assert cluster.answer("pair") == ["0,3"]
    assert cluster.loads("bystander") == 1


@pytest.mark.slow
def test_a_shared_device_is_cleared_after_an_unload_and_its_server_replaced_after_a_kernel_fault(cluster, tmp_path):
    emptied = tmp_path / "emptied"
    hooks = {
        "neighbour": {"on_load": STAND_IN_FOR_CUDA.format(emptied=emptied)},
        "clumsy": {"on_predict": "raise ValueError('not on the GPU')"},
        "culprit": {"on_predict": FAULT},
    }
    artifacts = {name: python_model(tmp_path / name, **code) for name, code in hooks.items()}
    cluster.serve(*(model(name, artifact.uri, gpuMemoryBytes=GIB) for name, artifact in artifacts.items()))

    assert "not on the GPU" in cluster.ask("clumsy").text
    emptied.unlink(missing_ok=True)
    cluster.scheduler.delete("clumsy")
    until(emptied.exists, "the cache is emptied")
    assert cluster.loads("neighbour") == 1

    assert not cluster.ask("culprit").is_success
    [failure, *_] = until(lambda: cluster.events("culprit", "LoadFailed"), "the culprit is blamed")
    assert "while this model was running" in failure.message
    until(lambda: cluster.loads("neighbour") == 2 and cluster.ask("neighbour").is_success, "it is back", START_PATIENCE)
    assert not cluster.events("neighbour", "LoadFailed")
