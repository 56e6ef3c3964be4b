apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: price
spec:
  storageUri: ../custom/model
  requirements: [python]
  memory: 10Mi
  parameters:
    - {name: factor, value: 10}
