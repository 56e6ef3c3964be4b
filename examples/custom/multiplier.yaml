apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: multiplier
spec:
  storageUri: model
  requirements: [python]
  memory: 10Mi
  parameters:
    - {name: factor, value: 2}
