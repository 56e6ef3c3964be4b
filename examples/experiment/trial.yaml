apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: double
spec:
  storageUri: ../custom/model
  requirements: [python]
  memory: 10Mi
  parameters:
    - {name: factor, value: 2}
---
apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: triple
spec:
  storageUri: ../custom/model
  requirements: [python]
  memory: 10Mi
  parameters:
    - {name: factor, value: 3}
---
apiVersion: mlops.seldon.io/v1alpha1
kind: Experiment
metadata:
  name: trial
spec:
  candidates:
    - {name: double, weight: 70}
    - {name: triple, weight: 30}
