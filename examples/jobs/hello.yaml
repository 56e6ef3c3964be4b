apiVersion: roost/v1
kind: Job
metadata:
  name: hello
spec:
  command: [sh, -c, 'echo "worker $RANK of $WORLD_SIZE"']
  workers: 2
  ttlSecondsAfterFinished: 600
