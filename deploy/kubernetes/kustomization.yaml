# Two schedulers, two gateways and one server of two replicas. docs/operations.md lists the Secrets to make first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: roost
labels:
  - pairs: {app.kubernetes.io/part-of: roost}
    includeTemplates: true

resources:
  - namespace.yaml
  - scheduler.yaml
  - gateway.yaml
  - mlserver.yaml

# Build the Dockerfile, push it, and name it here.
images:
  - {name: roost, newName: registry.invalid/roost, newTag: unset}

configMapGenerator:
  - name: roost
    literals:
      - ROOST_SCHEDULER=scheduler-0.scheduler:9004,scheduler-1.scheduler:9004
      - ROOST_TLS_CA=/tls/ca.crt
      - ROOST_TLS_CERT=/tls/tls.crt
      - ROOST_TLS_KEY=/tls/tls.key

patches:
  - path: every-pod.yaml
    target: {kind: StatefulSet|Deployment}
