import pytest

from tests.placement.rig import model
from tests.support.agents import START_PATIENCE, gone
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
