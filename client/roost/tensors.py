"""Plain rows as a request in the Open Inference Protocol."""

from collections.abc import Mapping
from typing import Any

from roost.errors import InvalidRequest


def as_request(data: object) -> Mapping[str, Any]:
    """A request as it is, or an array of rows as the request's one tensor. A flat array is one row."""
    if isinstance(data, Mapping):
        if "inputs" not in data:
            raise InvalidRequest('the request has no "inputs": give an Open Inference Protocol request, or rows')
        return data
    values = data.tolist() if hasattr(data, "tolist") else data
    if not isinstance(values, list | tuple):
        raise InvalidRequest("give an Open Inference Protocol request, or an array of rows such as [[1.5, 2.5]]")
    shape, values = [len(values)], list(values)
    while any(isinstance(value, list | tuple) for value in values):
        if not all(isinstance(value, list | tuple) and len(value) == len(values[0]) for value in values):
            raise InvalidRequest("the rows differ in length")
        shape.append(len(values[0]))
        values = [value for row in values for value in row]
    tensor = {"name": "input-0", "shape": shape if shape[1:] else [1, *shape], **_typed(values), "data": values}
    return {"inputs": [tensor]}


def _typed(values: list[Any]) -> dict[str, Any]:
    if not values:
        raise InvalidRequest("the array of rows is empty")
    if all(isinstance(value, str) for value in values):
        return {"datatype": "BYTES", "parameters": {"content_type": "str"}}
    if all(isinstance(value, bool) for value in values):
        return {"datatype": "BOOL"}
    if all(isinstance(value, int) for value in values):
        return {"datatype": "INT64"}
    if all(isinstance(value, int | float | None) for value in values):
        return {"datatype": "FP64"}
    raise InvalidRequest("rows must be all numbers or all text: for anything else, write the request in full")
