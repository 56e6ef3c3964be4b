"""A folder as MLflow saves it."""

from typing import Any

import pandas
from mlserver.errors import InferenceError
from mlserver_mlflow import MLflowRuntime

from .casting import array_of, cast


class MLflowModel(MLflowRuntime):  # type: ignore[misc]
    """MLServer's runtime wants a tensor for each name in the signature. This also takes one tensor of rows."""

    # Each model would claim these paths at the root of the server that they all share.
    ping = health = mlflow_version = invocations = None

    def decode_request(self, request: Any, default_codec: Any = None) -> Any:
        if not self._is_plain_rows(request):
            return super().decode_request(request, default_codec)
        rows, schema = array_of(request.inputs[0]), self._input_schema
        if schema is None:
            return rows
        if not schema.is_tensor_spec():
            return _table(rows, schema)
        tensor = schema.inputs[0]
        values = cast(rows, tensor.type, tensor.name or "the input")
        return {tensor.name: values} if tensor.name else values

    def _is_plain_rows(self, request: Any) -> bool:
        if len(request.inputs) != 1 or (request.parameters and request.parameters.content_type):
            return False
        return self._input_schema is None or request.inputs[0].name not in self._input_schema.input_names()


def _table(rows: Any, schema: Any) -> Any:
    names = schema.input_names()
    if rows.shape[1:] != (len(names),):
        raise InferenceError(f"each row needs a value for each of: {', '.join(map(str, names))}")
    columns = zip(names, rows.T, schema.pandas_types(), strict=True)
    return pandas.DataFrame({name: cast(values, dtype, name) for name, values, dtype in columns})
