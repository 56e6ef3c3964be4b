apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: iris
spec:
  storageUri: model.joblib
  requirements: [sklearn]
  memory: 100Mi
