"""Models for Triton's Python backend, which answer as `python_model` does."""

from tests.support.models import ROWS, Artifact

_CONFIG = """\
# name: "not-this-one"
input [{ name: "rows", data_type: TYPE_FP64, dims: [-1, 4] }]
name: "what-its-author-called-it"
backend: "python"
output [{ name: "predict", data_type: TYPE_FP64, dims: [-1] }]
"""

_MODEL = """\
import json, os, time
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        parameters = json.loads(arguments["model_config"])["parameters"]
        self.factor = float(parameters["factor"]["string_value"]) if "factor" in parameters else {factor}
        {on_load}

    def execute(self, requests):
        {on_predict}
        rows = [triton.get_input_tensor_by_name(request, "rows").as_numpy() for request in requests]
        return [triton.InferenceResponse([triton.Tensor("predict", each.sum(axis=1) * self.factor)]) for each in rows]
"""


def triton_model(folder, factor=2, version=1, on_load="pass", on_predict="pass"):
    """Adds a version to `folder`. Each hook is one line of Python, and a parameter `factor` beats this one."""
    (folder / str(version)).mkdir(parents=True, exist_ok=True)
    (folder / "config.pbtxt").write_text(_CONFIG)
    (folder / f"{version}/model.py").write_text(_MODEL.format(factor=factor, on_load=on_load, on_predict=on_predict))
    return Artifact("triton", folder, [sum(row) * factor for row in ROWS])
