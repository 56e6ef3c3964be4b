from pathlib import Path

import helper
import joblib
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Rent(MLModel):
    async def load(self):
        self.regression = joblib.load(Path(__file__).with_name("weights.joblib"))
        return True

    async def predict(self, request):
        rents = helper.rounded(self.regression.predict(NumpyCodec.decode_input(request.inputs[0])))
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("rent", rents)])
