apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: results
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: client
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: client
spec:
  # The run lives in the coordinator, so a new pod only takes up following it.
  backoffLimit: 10
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      # 2 is bad input, and 3 a run that ended with errors or at its budget: both need a person.
      - action: FailJob
        onExitCodes: {containerName: client, operator: In, values: [2, 3]}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: evalsweep
        app.kubernetes.io/component: client
    spec:
      restartPolicy: Never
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
      containers:
        - name: client
          image: evalsweep
          args:
            - run
            - /grid/grid.toml
            - --coordinator=https://coordinator:7700
            - --tls-ca=/tls/ca.crt
            - --out=/results/sweep
            - --log-format=json
          env:
            - name: EVALSWEEP_TOKEN
              valueFrom:
                secretKeyRef: {name: evalsweep, key: token}
            - {name: HF_HOME, value: /results/huggingface}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: huggingface, key: token, optional: true}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: grid, mountPath: /grid, readOnly: true}
            - {name: results, mountPath: /results}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: evalsweep-tls, items: [{key: ca.crt, path: ca.crt}]}
        - name: grid
          configMap: {name: grid}
        - name: results
          persistentVolumeClaim: {claimName: results}
        - name: tmp
          emptyDir: {}
