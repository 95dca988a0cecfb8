apiVersion: v1
kind: Service
metadata:
  name: coordinator
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: coordinator
spec:
  selector:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: coordinator
  # There is no other pod to turn to, and during a Redis outage `status` should still answer.
  publishNotReadyAddresses: true
  ports:
    - {name: grpc, port: 7700, targetPort: grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: coordinator
spec:
  # Never more without the failover component: each coordinator that starts fences off the one before it.
  replicas: 1
  serviceName: coordinator
  # Lets an update replace a pod that never became ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: evalsweep
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: evalsweep
        app.kubernetes.io/component: coordinator
    spec:
      automountServiceAccountToken: false
      # A Service named evalsweep-… would otherwise set EVALSWEEP_… variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # It has nothing to finish: workers send again what was not acknowledged.
      terminationGracePeriodSeconds: 30
      containers:
        - name: coordinator
          image: evalsweep
          args:
            - coordinator
            - --listen=0.0.0.0:7700
            - --http-listen=0.0.0.0:9464
            - --data-dir=/data
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --log-format=json
          env:
            - name: EVALSWEEP_TOKEN
              valueFrom:
                secretKeyRef: {name: evalsweep, key: token}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: evalsweep, key: redis-password}
            - name: EVALSWEEP_REDIS
              value: rediss://:$(REDIS_PASSWORD)@redis:6379
            - {name: SSL_CERT_FILE, value: /tls/ca.crt}
          ports:
            - {name: grpc, containerPort: 7700}
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: tls
          secret: {secretName: evalsweep-tls}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
