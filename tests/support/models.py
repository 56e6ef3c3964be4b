"""Tiny real artifacts, made with the very libraries that serve them, and the predictions that those give."""

import functools
import json
import subprocess
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

import httpx

from roost_agent.backends.mlserver.environment import mlserver_python

KINDS = ("sklearn", "xgboost", "lightgbm", "python")
ROWS = [[5.1, 3.5, 1.4, 0.2], [6.0, 2.7, 4.2, 1.3], [6.9, 3.1, 5.9, 2.3]]
REQUEST = {
    "inputs": [{"name": "rows", "shape": [3, 4], "datatype": "FP64", "data": [value for row in ROWS for value in row]}]
}

_TRAINING = """
import json, os, sys
import joblib, lightgbm, numpy, xgboost
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

features, species = load_iris(return_X_y=True)
for kind in ("sklearn", "xgboost", "lightgbm"):
    os.mkdir(kind)
models = {
    "sklearn": LogisticRegression(max_iter=500).fit(features, species),
    "xgboost": xgboost.XGBRegressor(n_estimators=5, n_jobs=1).fit(features, species),
    "lightgbm": lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(features, species), 5),
}
joblib.dump(models["sklearn"], "sklearn/model.joblib")
models["xgboost"].save_model("xgboost/model.json")
models["lightgbm"].save_model("lightgbm/model.bst")
rows = numpy.array(json.loads(sys.argv[1]))
print(json.dumps({kind: model.predict(rows).tolist() for kind, model in models.items()}))
"""

_PYTHON_MODEL = """\
import asyncio, os, pathlib, time
import numpy
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse

import helper


class Model(MLModel):
    async def load(self):
{on_load}
        return True

    async def predict(self, request):
{on_predict}
        sums = NumpyCodec.decode_input(request.inputs[0]).sum(axis=1) * helper.FACTOR
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("predict", sums)])
"""


class Artifact(NamedTuple):
    kind: str  # Also the requirement that a model of it needs.
    folder: Path
    expected: list[float]  # For REQUEST. Compare with pytest.approx.

    @property
    def uri(self):
        return str(self.folder)


def trained(kind):
    """An artifact of one of KINDS. All are made once in a test run and shared, so do not change them."""
    return _train_all()[1][kind]


def python_model(folder, factor=2, on_load="pass", on_predict="pass"):
    """Answers each row's sum times `factor`, which is in its helper.py. The hooks are Python statements."""
    hooks = {"on_load": on_load, "on_predict": on_predict}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_text(
        _PYTHON_MODEL.format(**{name: textwrap.indent(textwrap.dedent(code), " " * 8) for name, code in hooks.items()})
    )
    (folder / "helper.py").write_text(f"FACTOR = {factor}\n")
    (folder / "model-settings.json").write_text(json.dumps({"implementation": "model.Model"}))
    return Artifact("python", folder, [sum(row) * factor for row in ROWS])


def corrupt_model(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.joblib").write_text("not a model")
    return Artifact("sklearn", folder, [])


def predict(address, name, headers=None):
    """What the server or gateway at HOST:PORT answers to REQUEST, or None if that is not a prediction."""
    try:
        answer = _http().post(f"http://{address}/v2/models/{name}/infer", json=REQUEST, headers=headers)
    except httpx.TransportError:
        return None
    return answer.json()["outputs"][0]["data"] if answer.is_success else None


@functools.cache
def _http():
    return httpx.Client(timeout=30, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


@functools.cache
def _train_all():
    home = tempfile.TemporaryDirectory(prefix="roost-models-")  # Cached too, so that it lasts until the run ends.
    root = Path(home.name)
    output = subprocess.check_output([mlserver_python(), "-c", _TRAINING, json.dumps(ROWS)], cwd=root)
    artifacts = {kind: Artifact(kind, root / kind, expected) for kind, expected in json.loads(output).items()}
    return home, artifacts | {"python": python_model(root / "python")}
