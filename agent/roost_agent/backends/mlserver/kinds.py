"""The kinds of model that a requirement can name."""

from pathlib import Path
from typing import NamedTuple

GUEST = Path(__file__).with_name("guest")  # The code that runs inside MLServer.


class Kind(NamedTuple):
    implementation: str
    libraries: tuple[str, ...]  # It needs one of these.
    suffixes: tuple[str, ...]  # Of its file. With none, the model is a folder.


KINDS = {
    "sklearn": Kind("mlserver_sklearn.SKLearnModel", ("scikit-learn",), (".joblib", ".pkl", ".pickle")),
    "xgboost": Kind("mlserver_xgboost.XGBoostModel", ("xgboost", "xgboost-cpu"), (".bst", ".json", ".ubj")),
    "lightgbm": Kind("mlserver_lightgbm.LightGBMModel", ("lightgbm",), (".bst", ".txt")),
    "mlflow": Kind("roost_mlserver.kinds.mlflow.MLflowModel", ("mlflow", "mlflow-skinny"), ()),
    "onnx": Kind("roost_mlserver.kinds.onnx.OnnxModel", ("onnxruntime", "onnxruntime-gpu"), (".onnx",)),
}
STANDARD_KINDS = ("sklearn", "xgboost", "lightgbm")  # Those of Roost's pinned environment.
