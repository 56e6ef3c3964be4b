apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: price
spec:
  storageUri: ../custom/model
  requirements: [python]
  memory: 10Mi
  parameters:
    - {name: factor, value: 11}
  # Short, so that you can watch it. `canary: {}` takes 10%, then 50%, for a minute and 20 requests each.
  canary:
    steps: [25, 50]
    stepSeconds: 1
    minRequests: 5
