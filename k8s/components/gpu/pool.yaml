apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-worker
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: gpu-worker
spec:
  replicas: 1
  # A spare GPU for a surge pod may never come.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  progressDeadlineSeconds: 3600
  selector:
    matchLabels:
      app.kubernetes.io/name: evalsweep
      app.kubernetes.io/component: gpu-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: evalsweep
        app.kubernetes.io/component: gpu-worker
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
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        # The worker starts vLLM, so it runs in vLLM's image.
        - name: install
          image: evalsweep
          command: [cp, /usr/local/bin/evalsweep, /tools/]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tools, mountPath: /tools}
      containers:
        # It gets no provider's key, so a GPU node is given nothing but its own models' work.
        - name: worker
          image: vllm/vllm-openai:v0.35.0
          command: [/tools/evalsweep]
          args:
            - worker
            - --coordinator=https://coordinator:7700
            - --tls-ca=/tls/ca.crt
            - --serve=/serve/serve.toml
            - --http-listen=0.0.0.0:9464
            - --log-format=json
          env:
            - name: EVALSWEEP_TOKEN
              valueFrom:
                secretKeyRef: {name: evalsweep, key: token}
            - {name: HOME, value: /home/vllm}
            - {name: HF_HOME, value: /weights/huggingface}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: huggingface, key: token, optional: true}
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
            requests: {cpu: "8", memory: 48Gi}
            limits: {memory: 64Gi, nvidia.com/gpu: 2}
          securityContext:
            # The image's own unprivileged user.
            runAsUser: 2000
            runAsGroup: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: tools, mountPath: /tools, readOnly: true}
            - {name: serve, mountPath: /serve, readOnly: true}
            - {name: weights, mountPath: /weights}
            - {name: cache, mountPath: /home/vllm/.cache}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: tls
          secret: {secretName: evalsweep-tls, items: [{key: ca.crt, path: ca.crt}]}
        - name: tools
          emptyDir: {}
        - name: serve
          configMap: {name: serve}
        - name: weights
          persistentVolumeClaim: {claimName: weights}
        - name: cache
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: weights
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: gpu-worker
spec:
  # Every node reads the same weights, at the same paths.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
