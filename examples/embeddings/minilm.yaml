apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: minilm
spec:
  storageUri: hf://Xenova/all-MiniLM-L6-v2
  requirements: [onnx]
  parameters:
    - {name: max_tokens, value: "256"}
