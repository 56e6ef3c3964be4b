"""JSON has one kind of number, and a model wants the very type that it was saved with."""

from typing import Any

import numpy
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.errors import InferenceError


def array_of(tensor: Any) -> Any:
    if tensor.datatype == "BYTES":
        return numpy.array(StringCodec.decode_input(tensor), dtype=object).reshape(tensor.shape)
    return NumpyCodec.decode_input(tensor)


def cast(values: Any, dtype: Any, name: str) -> Any:
    """A float may lose precision. Nothing else may change."""
    try:
        converted = values.astype(dtype, copy=False)
    except ValueError:
        converted = None
    if converted is None or (converted.dtype.kind in "biu" and not numpy.array_equal(converted, values)):
        raise InferenceError(f"{name} must be of the type {numpy.dtype(dtype)}")
    return converted
