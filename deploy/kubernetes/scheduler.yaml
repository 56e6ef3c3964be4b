# One leads and one stands by. Callers are given both names, and follow the leader.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: scheduler
spec:
  serviceName: scheduler
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scheduler}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: scheduler}
      containers:
        - name: scheduler
          image: roost
          command:
            - roost
            - scheduler
            - --listen=0.0.0.0:9004
            - --tls-client-ca=/tls/ca.crt
            - --web=127.0.0.1:9006 # It has no TLS. Reach it with kubectl port-forward.
            - --state-dir=/tmp/state
          envFrom:
            - configMapRef: {name: roost}
          env:
            - name: ROOST_DATABASE
              valueFrom:
                secretKeyRef: {name: scheduler, key: database}
            - name: ROOST_TOKEN
              valueFrom:
                secretKeyRef: {name: scheduler, key: token}
          ports:
            - {name: grpc, containerPort: 9004}
          # A standby is ready too, or no rollout or eviction could pass it. The kubelet's gRPC probe has no TLS.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 150
          # The page is served by the loop that makes every decision, and a port would stay open if that hung.
          livenessProbe:
            exec:
              command:
                - python
                - -c
                - import httpx; httpx.get('http://127.0.0.1:9006/', trust_env=False, timeout=10).raise_for_status()
            timeoutSeconds: 15
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: scheduler-tls, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: scheduler}
  ports:
    - {name: grpc, port: 9004}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: scheduler}
