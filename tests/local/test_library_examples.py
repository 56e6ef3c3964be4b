"""The examples that bring an agent with libraries of their own, run as their README says."""

import contextlib
import json
import shlex
import subprocess

import numpy
import pytest

import roost
from roost_agent.backends.mlserver.environment import mlserver_python
from roost_common.processes import ProcessGroup
from tests.local.rig import REPOSITORY, Terminal, Up, shell_blocks

pytestmark = pytest.mark.slow

WINES = {"alcohol": [14.2, 12.4, 13.2], "flavanoids": [3.1, 2.0, 0.7], "color_intensity": [5.6, 3.0, 7.5]}
SCALERS = """
import pathlib, sys
import mlflow.pyfunc

class Scaler(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        import helper
        return model_input * helper.FACTOR

for factor in (2, 3):
    pathlib.Path("helper.py").write_text(f"FACTOR = {factor}")
    mlflow.pyfunc.save_model(f"times-{factor}", python_model=Scaler(), code_paths=["helper.py"], pip_requirements=[])
"""


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    with Up(tmp_path_factory.mktemp("up"), "--replicas", 1) as cluster:
        yield cluster


@contextlib.contextmanager
def example(up, heading):
    """Runs the example's agent, and gives its other commands."""
    agent, commands = shell_blocks("examples/README.md", heading)
    with ProcessGroup(shlex.split(agent), cwd=REPOSITORY, env=Terminal(REPOSITORY, up.exports).env):
        yield commands


@pytest.fixture(scope="module")
def mlflow_commands(up):
    with example(up, "An MLflow model") as commands:
        yield commands


@pytest.fixture(scope="module")
def embedding_commands(up):
    with example(up, "An embedding model from Hugging Face") as commands:
        yield commands


@pytest.fixture
def client(up):
    with up.client() as client:
        yield client


def tensor_in(output):
    [tensor] = json.JSONDecoder().raw_decode(output, output.index("{"))[0]["outputs"]
    return tensor


def tensor(name, datatype, values):
    return {"name": name, "datatype": datatype, "shape": numpy.shape(values), "data": numpy.ravel(values).tolist()}


def model(name, uri, kind, **parameters):
    spec = {"storageUri": str(uri), "requirements": [kind]}
    spec["parameters"] = [{"name": key, "value": value} for key, value in parameters.items()]
    return {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "Model", "metadata": {"name": name}, "spec": spec}


def embed(client, texts):
    [answer] = client.infer("minilm", texts)["outputs"]
    return numpy.reshape(answer["data"], answer["shape"])


def test_the_mlflow_example(mlflow_commands, terminal, client):
    assert tensor_in(terminal.run(mlflow_commands))["data"] == [0, 1, 2]

    columns = [tensor(name, "FP64", values) for name, values in WINES.items()]
    assert client.infer("wine", {"inputs": columns})["outputs"][0]["data"] == [0, 1, 2]
    assert client.infer("wine", [[14, 3, 6]])["outputs"][0]["data"] == [0]
    with pytest.raises(roost.InferenceError, match=r"400: each row needs .* alcohol, flavanoids, color_intensity"):
        client.infer("wine", [[14.2, 3.1]])
    with pytest.raises(roost.InferenceError, match="400: alcohol must be of the type float64"):
        client.infer("wine", [["red", "dry", "old"]])


def test_mlflow_models_keep_their_own_code_apart(mlflow_commands, client, tmp_path):
    python = mlserver_python(None, REPOSITORY / "examples/mlflow/requirements.txt")
    subprocess.run([python, "-c", SCALERS], cwd=tmp_path, check=True)
    names = ("times-2", "times-3")
    client.apply_and_wait(*(model(name, tmp_path / name, "mlflow") for name in names))
    assert [client.infer(name, [[5]])["outputs"][0]["data"] for name in names * 2] == [[10], [15]] * 2


def test_the_embedding_example(embedding_commands, terminal, client):
    output = terminal.run(embedding_commands)
    assert tensor_in(output)["shape"] == [1, 384]
    assert "Swallows fly south" in output.splitlines()[-4]

    # More texts than one batch takes, with one that is too long and makes the others need padding.
    alone, together = embed(client, ["Hello"]), embed(client, ["Hello", "word " * 1000] * 17)
    assert together.shape == (34, 384)
    assert together[[0, 32]] == pytest.approx(alone.repeat(2, axis=0), abs=1e-5)

    # The same through the model's own tensors: [CLS] hello [SEP].
    tokens = {"input_ids": [[101, 7592, 102]], "attention_mask": [[1, 1, 1]], "token_type_ids": [[0, 0, 0]]}
    inputs = [tensor(name, "INT64", values) for name, values in tokens.items()]
    [states] = client.infer("minilm", {"inputs": inputs})["outputs"]
    mean = numpy.reshape(states["data"], (3, 384)).mean(axis=0)
    assert alone[0] == pytest.approx(mean / numpy.linalg.norm(mean), abs=1e-5)
    with pytest.raises(roost.InferenceError, match=r"400: .* each of: attention_mask, token_type_ids"):
        client.infer("minilm", {"inputs": inputs[:1]})


def test_a_file_that_is_not_onnx_fails_with_the_runtimes_message(embedding_commands, client, tmp_path):
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(roost.WaitFailed, match="Protobuf parsing failed"):
        client.apply_and_wait(model("broken", tmp_path / "model.onnx", "onnx"))
