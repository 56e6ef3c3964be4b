apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: rent
  labels: {team: housing}
spec:
  storageUri: ../model
  requirements: [python]
  replicas: 2
