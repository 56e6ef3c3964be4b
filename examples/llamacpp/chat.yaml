apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: chat
spec:
  storageUri: hf://Qwen/Qwen2.5-0.5B-Instruct-GGUF/qwen2.5-0.5b-instruct-q4_k_m.gguf
  requirements: [gguf]
  parameters:
    - {name: ctx-size, value: "4096"}
  minReplicas: 0
  autoscaling: {idleSeconds: 60}
