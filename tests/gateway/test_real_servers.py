"""The real scheduler, a real MLServer and clients that know nothing of Roost."""

import json
import subprocess
from collections import Counter
from types import SimpleNamespace

import numpy
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

import roost
from tests.gateway.certificates import Authority, flags
from tests.support.agents import AgentProcess, PlainMLServer
from tests.support.models import REQUEST, ROWS, predict, python_model
from tests.support.processes import ROOST, RoostProcess, SchedulerProcess, free_port, listens
from tests.support.waiting import until


def manifest(kind, name, **spec):
    return {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    def deploy(name, **behaviour):
        artifact = python_model(tmp_path_factory.mktemp(name), **behaviour)
        client.wait(
            client.apply(manifest("Model", name, storageUri=artifact.uri, requirements=["python"], memory="1Mi"))
        )
        return artifact

    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    address, absent_scheduler = f"127.0.0.1:{port}", f"127.0.0.1:{free_port()}"
    with (
        SchedulerProcess(folder) as scheduler,
        RoostProcess(
            "gateway",
            *("--listen", address, "--scheduler", f"{absent_scheduler},{scheduler.address}"),
            log=folder / "gateway.log",
            env=scheduler.client_env,
        ),
        AgentProcess(scheduler, folder) as agent,
        roost.Client(scheduler.address, token=scheduler.token, gateway=address) as client,
    ):
        agent.connected()
        until(lambda: listens(port), "the gateway listens")
        yield SimpleNamespace(address=address, client=client, deploy=deploy, doubler=deploy("doubler"))


@pytest.fixture(params=[tritonclient.http, tritonclient.grpc], ids=["http", "grpc"])
def triton(cluster, request):
    def infer(name, rows, **options):
        tensor = request.param.InferInput("rows", rows.shape, "FP64")
        # MLServer does not have Triton's binary extension to HTTP.
        tensor.set_data_from_numpy(rows, **({"binary_data": False} if request.param is tritonclient.http else {}))
        return client.infer(name, [tensor], **options)

    with request.param.InferenceServerClient(cluster.address) as client:
        yield SimpleNamespace(client=client, infer=infer)


def name_in(message, field):
    return message[field] if isinstance(message, dict) else getattr(message, field)


def test_curl_works_unchanged(cluster):
    url = f"http://{cluster.address}/v2/models/doubler/infer"
    command = ["curl", "-si", "--noproxy", "*", url, "-H", "content-type: application/json", "-d", json.dumps(REQUEST)]
    headers, body = subprocess.check_output(command, text=True).split("\n\n")
    assert "x-seldon-route: :doubler_1:" in headers
    assert json.loads(body)["model_name"] == "doubler"
    assert json.loads(body)["outputs"][0]["data"] == pytest.approx(cluster.doubler.expected)


def test_tritonclient_works_unchanged(cluster, triton):
    assert triton.client.is_server_live()
    assert triton.client.is_server_ready()
    assert triton.client.is_model_ready("doubler")
    assert name_in(triton.client.get_server_metadata(), "name") == "roost"
    assert name_in(triton.client.get_model_metadata("doubler"), "name") == "doubler"
    result = triton.infer("doubler", numpy.array(ROWS))
    assert name_in(result.get_response(), "model_name") == "doubler"
    assert result.as_numpy("predict").ravel() == pytest.approx(cluster.doubler.expected)
    with pytest.raises(InferenceServerException, match="model 'ghost' was not found"):
        triton.infer("ghost", numpy.array(ROWS))


def test_tritonclient_cannot_load_unload_or_list(cluster, triton):
    for attempt in (triton.client.unload_model, triton.client.load_model):
        with pytest.raises(InferenceServerException, match="the gateway serves only"):
            attempt("doubler_1")
    with pytest.raises(InferenceServerException, match="the gateway serves only"):
        triton.client.get_model_repository_index()
    assert triton.client.is_model_ready("doubler")


@pytest.mark.slow
def test_a_100_megabyte_tensor_passes_both_ways(cluster):
    echo = """
    from mlserver.types import ResponseOutput
    given = request.inputs[0]
    output = ResponseOutput(name="echo", shape=given.shape, datatype="BYTES", data=given.data)
    return InferenceResponse(model_name=self.name, outputs=[output])
    """
    cluster.deploy("echo", on_predict=echo)
    content = b"0123456789" * 10_000_000
    tensor = tritonclient.grpc.InferInput("blob", [1], "BYTES")
    tensor.set_data_from_numpy(numpy.array([content], dtype=object))
    with tritonclient.grpc.InferenceServerClient(cluster.address) as client:
        is_intact = client.infer("echo", [tensor]).as_numpy("echo")[0] == content
    assert is_intact


def test_a_request_right_after_an_update_is_answered_by_the_new_version(cluster):
    for factor in (3, 4, 5):
        artifact = cluster.deploy("changing", factor=factor)
        assert cluster.client.infer("changing", REQUEST)["outputs"][0]["data"] == pytest.approx(artifact.expected)
    cluster.client.delete("model", "changing")
    cluster.client.wait_deleted("model", "changing")
    with pytest.raises(roost.NotFound, match="'changing'"):
        cluster.client.infer("changing", REQUEST)


def test_an_experiment_shares_its_defaults_traffic(cluster):
    cluster.deploy("old")
    cluster.deploy("new")
    candidates = [{"name": "old", "weight": 70}, {"name": "new", "weight": 30}]
    cluster.client.wait(cluster.client.apply(manifest("Experiment", "trial", default="old", candidates=candidates)))
    for name in ("old", "trial.experiment"):
        answered = Counter(cluster.client.infer(name, REQUEST)["model_name"] for _ in range(150))
        assert answered["old"] > answered["new"] > 0


@pytest.mark.slow
def test_an_attached_server_on_loopback_gets_a_front_once_its_agent_has_a_certificate(tmp_path):
    root = Authority(tmp_path)
    own, artifact, port = root.issue("scheduler"), python_model(tmp_path / "doubler"), free_port()
    address, gateway_flags = f"127.0.0.1:{port}", [*flags(root.issue("gateway", "gateway")), "--plaintext"]
    spec = manifest("Model", "doubler", storageUri=artifact.uri, requirements=["python"], memory="1Mi")
    with (
        SchedulerProcess(tmp_path, "--tls-cert", own.cert, "--tls-key", own.key) as scheduler,
        RoostProcess("gateway", "--listen", address, *gateway_flags, log=tmp_path / "log", env=scheduler.client_env),
        PlainMLServer(tmp_path / "pool-0") as server,
        AgentProcess(scheduler, tmp_path, *server.flags, *flags(root.issue("agent"))) as agent,
    ):
        agent.connected()
        command = [ROOST, "apply", "-f", "-", "--wait", "--tls-ca", root.file]
        subprocess.run(command, input=json.dumps(spec), text=True, env=scheduler.client_env, check=True)
        assert until(lambda: predict(address, "doubler"), "the gateway serves") == pytest.approx(artifact.expected)
        assert agent.predict("doubler") is None
