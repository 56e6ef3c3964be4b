# One server. Each pod is a replica: an agent, and an MLServer that listens on the pod's loopback alone.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mlserver
spec:
  serviceName: mlserver
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: mlserver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mlserver}
    spec:
      terminationGracePeriodSeconds: 45 # On SIGTERM the agent waits up to 30 s for its models to move.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: mlserver}
      initContainers:
        # A sidecar is stopped only after the agent has ended, so it serves throughout the drain.
        # It runs the models' code, and is given no credential.
        - name: server
          restartPolicy: Always
          image: roost
          command: [roost, mlserver, --work-dir, /work/replica, --listen, "127.0.0.1:8080"]
          # A load may hold up every answer for minutes. This waits as long as an agent does for a server of its own.
          livenessProbe:
            exec:
              command:
                - python
                - -c
                - import httpx; httpx.get('http://127.0.0.1:8080/v2/health/live', trust_env=False).raise_for_status()
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 20
          resources:
            requests: {cpu: "1", memory: 3Gi} # The agent's --memory, and 1 GiB for MLServer and its libraries.
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: server-tmp, mountPath: /tmp}
      containers:
        - name: agent
          image: roost
          command:
            - roost
            - agent
            - --server=mlserver
            - --replica=$(POD_INDEX)
            - --memory=2Gi
            - --work-dir=/work/replica
            - --attach=127.0.0.1:8080
            - --advertise=$(POD_IP)
            - --secrets-dir=/secrets
            - --metrics=127.0.0.1:9007
          envFrom:
            - configMapRef: {name: roost}
            - secretRef: {name: storage-variables, optional: true}
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          # Ready means that models can move here, so a rollout or an eviction may drain the next pod.
          readinessProbe:
            exec:
              command:
                - python
                - -c
                - import httpx; assert 'roost_agent_connected 1' in httpx.get('http://127.0.0.1:9007/metrics', trust_env=False).text
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi} # Each download is a process, and Envoy runs here too.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: agent-tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: mlserver-tls, defaultMode: 0440}
        - name: secrets
          secret: {secretName: storage-secrets, defaultMode: 0440, optional: true}
        - name: work
          emptyDir: {}
        - name: agent-tmp
          emptyDir: {}
        - name: server-tmp
          emptyDir: {}
---
# A StatefulSet needs one. Gateways reach each pod by its address.
apiVersion: v1
kind: Service
metadata:
  name: mlserver
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: mlserver}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mlserver
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: mlserver}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mlserver
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: mlserver}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: gateway}
