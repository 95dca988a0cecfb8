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
      # A call may take `timeout_seconds` (600), and storing its reply 60 more.
      terminationGracePeriodSeconds: 690
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        # A sidecar, so that it is stopped only once the worker has finished its calls.
        - name: vllm
          restartPolicy: Always
          image: vllm/vllm-openai:v0.35.0
          command: [vllm, serve]
          args:
            - Qwen/Qwen3-8B
            - --host=127.0.0.1
            - --port=8000
            - --max-model-len=32768
            - --enable-prefix-caching
            # Makes replies count their cached tokens.
            - --enable-prompt-tokens-details
          env:
            - {name: HOME, value: /home/vllm}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: huggingface, key: token, optional: true}
          # An hour to download and load the weights. The kubelet cannot reach loopback itself.
          startupProbe:
            exec: &health
              command:
                - python3
                - -c
                - import urllib.request as r; r.urlopen("http://127.0.0.1:8000/health")
            timeoutSeconds: 10
            failureThreshold: 360
          livenessProbe:
            exec: *health
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: "4", memory: 24Gi, ephemeral-storage: 40Gi}
            limits: {memory: 32Gi, nvidia.com/gpu: 1}
          securityContext:
            # The image's own unprivileged user.
            runAsUser: 2000
            runAsGroup: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /home/vllm/.cache}
            - {name: shared-memory, mountPath: /dev/shm}
      containers:
        # It gets no provider's key, so a GPU node is given nothing but its own model's work.
        - name: worker
          image: evalsweep
          args:
            - worker
            - --coordinator=http://coordinator:7700
            - --endpoint=vllm=http://127.0.0.1:8000/v1
            - --http-listen=0.0.0.0:9464
            - --log-format=json
          env:
            - name: EVALSWEEP_TOKEN
              valueFrom:
                secretKeyRef: {name: evalsweep, key: token}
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
      volumes:
        - name: cache
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
