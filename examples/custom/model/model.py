"""A model with code of its own. It multiplies its input by the `factor` in its manifest."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Multiplier(MLModel):
    async def load(self) -> bool:
        self.factor = float(self.settings.parameters.extra["factor"])
        return True

    async def predict(self, request: InferenceRequest) -> InferenceResponse:
        product = NumpyCodec.decode_input(request.inputs[0]) * self.factor
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("product", product)])
