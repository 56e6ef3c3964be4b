"""An ONNX file. If its artifact has a tokenizer.json, it also takes text."""

from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.codecs.numpy import to_datatype
from mlserver.errors import InferenceError
from mlserver.types import InferenceResponse, MetadataTensor

from .. import devices
from .casting import array_of, cast
from .text import TOKENIZER, TextModel

_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}


class OnnxModel(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        parameters = self.settings.parameters
        self._session = _open(parameters.uri)
        self._types = {node.name: _dtype(node) for node in self._session.get_inputs()}
        self.inputs = list(map(_described, self._session.get_inputs()))
        # The protocol has only tensors, where ONNX also has sequences and maps.
        self.outputs = [_described(node) for node in self._session.get_outputs() if node.type.startswith("tensor(")]
        if not self.outputs:
            raise ValueError("none of the model's outputs is a tensor")
        folder = Path(parameters.roost["folder"])
        takes_text = "input_ids" in self._types and (folder / TOKENIZER).is_file()
        self._text = TextModel(folder, parameters.extra) if takes_text else None
        return True

    async def predict(self, request: Any) -> Any:
        given = {tensor.name: array_of(tensor) for tensor in request.inputs}
        only = next(iter(given.values())) if len(given) == 1 else None
        if self._text and only is not None and only.dtype == object:
            outputs = self._text.answer(only.ravel().tolist(), self._run)
        else:
            is_alone = only is not None and len(self._types) == 1  # Then its name says nothing.
            wanted = [output.name for output in request.outputs or ()]
            outputs = self._run(dict.fromkeys(self._types, only) if is_alone else given, wanted)
        tensors = [NumpyCodec.encode_output(name, _encodable(values)) for name, values in outputs.items()]
        return InferenceResponse(model_name=self.name, outputs=tensors)

    def _run(self, given: dict[str, Any], wanted: list[str] | None = None) -> dict[str, Any]:
        if missing := [name for name in self._types if name not in given]:
            raise InferenceError(f"the request needs a tensor for each of: {', '.join(missing)}")
        inputs = {name: cast(given[name], dtype, name) for name, dtype in self._types.items()}
        names = wanted or [output.name for output in self.outputs]
        try:
            return dict(zip(names, self._session.run(names, inputs), strict=True))
        except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument as error:
            raise InferenceError(" ".join(str(error).split())) from None


def _open(file: str) -> Any:
    options = onnxruntime.SessionOptions()
    # Threads that spin between requests would take the cores from the server's other models.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = ["CPUExecutionProvider"]
    if devices.in_use() and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    return onnxruntime.InferenceSession(file, options, providers)


def _dtype(node: Any) -> Any:
    if not node.type.startswith("tensor("):
        raise ValueError(f"the input {node.name} is a {node.type}, and only tensors can be sent")
    element = node.type.removeprefix("tensor(").removesuffix(")")
    return numpy.dtype(_NUMPY_NAMES.get(element, element))


def _described(node: Any) -> Any:
    shape = [size if isinstance(size, int) else -1 for size in node.shape]
    return MetadataTensor(name=node.name, datatype=to_datatype(_dtype(node)), shape=shape)


def _encodable(values: Any) -> Any:
    return values.astype(str) if values.dtype == object else values
