apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: worker
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: evalsweep
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: evalsweep
        app.kubernetes.io/component: worker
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
      # A call may take `timeout_seconds` (1,800 on the flex tier), and storing its reply 60 more.
      terminationGracePeriodSeconds: 1890
      containers:
        - name: worker
          image: evalsweep
          args:
            - worker
            - --coordinator=https://coordinator:7700
            - --tls-ca=/tls/ca.crt
            - --http-listen=0.0.0.0:9464
            - --log-format=json
          env:
            - name: EVALSWEEP_TOKEN
              valueFrom:
                secretKeyRef: {name: evalsweep, key: token}
          envFrom:
            - secretRef: {name: provider-keys, optional: true}
          ports:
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
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            # Batches are gathered here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: evalsweep-tls, items: [{key: ca.crt, path: ca.crt}]}
        - name: tmp
          emptyDir: {sizeLimit: 2Gi}
