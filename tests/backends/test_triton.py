"""What is particular to Triton."""

from pathlib import Path

import numpy
import psutil
import pytest
import tritonclient.grpc
import tritonclient.http

from tests.backends.kinds import TRITON
from tests.placement.rig import model
from tests.support.agents import START_PATIENCE, gone
from tests.support.models import ROWS
from tests.support.triton_models import triton_model
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def kind():
    return TRITON


def test_nvidias_clients_call_it_through_the_gateway(cluster, tmp_path):
    artifact = triton_model(tmp_path)
    cluster.serve(model("sums", tmp_path, "python"))

    for protocol in (tritonclient.http, tritonclient.grpc):
        rows = protocol.InferInput("rows", [3, 4], "FP64").set_data_from_numpy(numpy.array(ROWS))
        with protocol.InferenceServerClient(cluster.gateway) as client:
            assert client.infer("sums", [rows]).as_numpy("predict") == pytest.approx(artifact.expected)


def test_a_copy_is_one_version_of_the_artifact_with_its_parameters(cluster, tmp_path):
    for version in (2, 10):
        triton_model(tmp_path / "versions", factor=version, version=version)
    triton_model(tmp_path / "flat", factor=3)
    (tmp_path / "flat/1/model.py").rename(tmp_path / "flat/model.py")
    (tmp_path / "flat/1").rmdir()
    parameters = [{"name": "factor", "value": "7"}, {"name": "note", "value": 'a "quote", a } and a\nnew line'}]

    cluster.serve(
        model("highest", tmp_path / "versions", "triton"),
        model("chosen", tmp_path / "versions", "triton", artifactVersion=2),
        model("flat", tmp_path / "flat", "triton"),
        model("tuned", tmp_path / "flat", "triton", parameters=parameters),
    )
    cluster.apply(model("absent", tmp_path / "versions", "triton", artifactVersion=3))

    assert [TRITON.ask(cluster, name) for name in ("highest", "chosen", "flat", "tuned")] == [10, 2, 3, 7]
    assert "artifactVersion is 3, but the artifact has no such folder" in cluster.scheduler.failure("absent")


@pytest.mark.parametrize(
    ("name", "file", "complaint"),
    [
        ("foreign", "model.joblib", "Could not determine backend for model 'foreign_1'"),
        ("unsupported", "model.onnx", "unable to find backend library for backend 'onnxruntime'"),
        ("misspelt", "config.pbtxt", 'has no field named "bakend"'),
    ],
)
def test_what_triton_cannot_make_out_fails_in_its_words(cluster, tmp_path, name, file, complaint):
    (tmp_path / file).write_text('bakend: "python"')

    cluster.apply(model(name, tmp_path, "triton"))

    assert complaint in cluster.scheduler.failure(name)


def test_a_load_that_never_ends_can_be_deleted(cluster, agent, tmp_path):
    began = tmp_path / "began"
    cluster.serve(TRITON.model("bystander", tmp_path / "bystander"))
    triton_model(tmp_path / "stuck", on_load=f"os.mkdir({str(began)!r}); time.sleep(3600)")
    cluster.apply(model("stuck", tmp_path / "stuck", "triton"))
    until(began.exists, "its load begins")
    process = TRITON.process_of(agent, "stuck_1")

    cluster.scheduler.delete("stuck")

    until(lambda: gone(process) and agent.artifacts() == ["bystander_1"], "nothing is left of it")
    assert TRITON.ask(cluster, "bystander") == 2
    assert cluster.loads("bystander") == 1


def test_a_python_model_whose_process_dies_answers_again(cluster, agent, tmp_path):
    cluster.serve(TRITON.model("frail", tmp_path))

    TRITON.process_of(agent, "frail_1").kill()

    until(lambda: cluster.loads("frail") == 2, "it is loaded again", START_PATIENCE)
    until(lambda: TRITON.ask(cluster, "frail") == 2, "it answers again")


def test_a_killed_server_leaves_no_shared_memory(cluster, agent, tmp_path):
    cluster.serve(TRITON.model("sharer", tmp_path))
    server = TRITON.server_of(agent)
    regions = [Path(each.path) for each in server.memory_maps() if each.path.startswith("/dev/shm/")]
    assert regions

    server.kill()

    until(lambda: cluster.loads("sharer") == 2, "it is loaded again", START_PATIENCE)
    assert not any(region.exists() for region in regions)


def test_it_listens_on_loopback_alone(agent):
    sockets = TRITON.server_of(agent).net_connections()

    addresses = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]

    assert [address.removeprefix("::ffff:") for address in addresses] == ["127.0.0.1"] * 2
