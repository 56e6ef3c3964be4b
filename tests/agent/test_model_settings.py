import json

import pytest

from roost_agent.backends.mlserver import model_settings
from roost_agent.reconciler import Assignment, CopyId
from roost_common.errors import RoostError
from roost_proto.scheduler_pb2 import Model


@pytest.fixture
def settings_for(tmp_path):
    def make(files, **spec):
        for name, text in files.items():
            path = tmp_path / ".artifact" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        model_settings.write(Assignment(CopyId("iris", 4), 1, Model(modelSpec=spec)), tmp_path)
        with model_settings.visible(tmp_path):
            return json.loads((tmp_path / "model-settings.json").read_text())

    return make


VERSIONS = {"2/model.joblib": "", "10/model.joblib": "", "model.joblib": ""}


@pytest.mark.parametrize(
    ("files", "spec", "folder"),
    [
        (VERSIONS, {}, ".artifact/10"),
        (VERSIONS, {"artifactVersion": 2}, ".artifact/2"),
        (VERSIONS | {"model-settings.json": "{}"}, {"artifactVersion": 2}, ".artifact"),
    ],
)
def test_root_settings_win_then_the_version_asked_for_then_the_highest(settings_for, files, spec, folder):
    assert settings_for(files, requirements=["sklearn"], **spec)["parameters"]["roost"]["folder"] == folder


def test_own_settings_are_kept_under_the_copys_name_and_take_the_models_parameters(settings_for):
    own = {"name": "x", "implementation": "a.B", "max_batch_size": 8, "parameters": {"extra": {"a": "1", "b": "1"}}}
    settings = settings_for({"model-settings.json": json.dumps(own)}, parameters=[{"name": "b", "value": "2"}])
    assert (settings["name"], settings["max_batch_size"]) == ("iris_4", 8)
    assert settings["parameters"]["extra"] == {"a": "1", "b": "2"}


@pytest.mark.parametrize(
    ("files", "requirements", "runtime", "uri"),
    [
        (["onnx/model.onnx", "onnx/model_int8.onnx", "tokenizer.json"], ["onnx"], "OnnxModel", "onnx/model.onnx"),
        (["net.onnx", "onnx/model.onnx"], ["onnx"], "OnnxModel", "net.onnx"),
        (["MLmodel", "model.pkl"], ["sklearn", "mlflow"], "MLflowModel", "."),
    ],
)
def test_requirements_choose_the_runtime_and_its_file(settings_for, files, requirements, runtime, uri):
    parameters = settings_for(dict.fromkeys(files, ""), requirements=requirements)["parameters"]
    assert (parameters["roost"]["implementation"].rpartition(".")[2], parameters["uri"]) == (runtime, uri)


@pytest.mark.parametrize(
    ("files", "spec", "complaint"),
    [
        (VERSIONS, {"artifactVersion": 3}, "artifactVersion is 3"),
        ({"a.pkl": "", "b.pkl": ""}, {"requirements": ["sklearn"]}, "it has a.pkl, b.pkl"),
        ({"model.joblib": ""}, {}, "require one of sklearn"),
        ({"model-settings.json": "{"}, {}, "not valid JSON"),
        ({"model-settings.json": '{"parameters": []}'}, {}, "parameters must be a JSON object"),
        ({"model-settings.json": '{"parameters": {"environment_tarball": "e.tgz"}}'}, {}, "environment_tarball"),
    ],
)
def test_an_artifact_that_cannot_be_loaded_says_why(settings_for, files, spec, complaint):
    with pytest.raises(RoostError, match=complaint):
        settings_for(files, **spec)
