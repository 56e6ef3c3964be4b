apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: regression
spec:
  runPolicy:
    backoffLimit: 2
    ttlSecondsAfterFinished: 600
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template: &template
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch
              command: [python3, train.py]
              workingDir: .
              resources:
                requests: {cpu: 500m, memory: 400Mi}
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template: *template
