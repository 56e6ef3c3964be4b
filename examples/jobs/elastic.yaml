apiVersion: roost/v1
kind: Job
metadata:
  name: elastic
spec:
  command: [python3, elastic.py]
  workingDir: .
  minWorkers: 1
  maxWorkers: 4
  autoscaling:
    targetQueue: 10
  ttlSecondsAfterFinished: 600
