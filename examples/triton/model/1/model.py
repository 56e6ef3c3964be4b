"""Turns each row of scores into probabilities, at the `temperature` in its manifest."""

import json

import numpy
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        parameters = json.loads(arguments["model_config"])["parameters"]
        self.temperature = float(parameters["temperature"]["string_value"])

    def execute(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        scores = triton.get_input_tensor_by_name(request, "input-0").as_numpy() / self.temperature
        weights = numpy.exp(scores - scores.max(axis=1, keepdims=True))
        return triton.InferenceResponse([triton.Tensor("probabilities", weights / weights.sum(axis=1, keepdims=True))])
