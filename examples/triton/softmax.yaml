apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: softmax
spec:
  storageUri: model
  requirements: [triton, python]
  parameters:
    - {name: temperature, value: "2"}
