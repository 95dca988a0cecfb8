apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  replicas: 3
  # Time for a restarted server to catch up before a rollout takes the next.
  minReadySeconds: 30
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: evalsweep
                  app.kubernetes.io/component: redis
      # Sentinel stands still while it looks a name up, and after 2 s of that fails over nothing for 30 s.
      dnsConfig:
        options: [{name: timeout, value: "1"}, {name: attempts, value: "1"}]
      containers:
        - name: redis
          command: [sh, /start/redis.sh]
          args: [server]
          volumeMounts:
            - {name: start, mountPath: /start, readOnly: true}
        - name: sentinel
          image: redis:7.4-alpine
          command: [sh, /start/redis.sh]
          args: [sentinel]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: evalsweep, key: redis-password}
          ports:
            - {name: sentinel, containerPort: 26379}
          livenessProbe:
            tcpSocket: {port: sentinel}
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: start, mountPath: /start, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: start
          configMap: {name: redis-start}
