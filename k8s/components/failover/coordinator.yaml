apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  replicas: 2
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: evalsweep
                  app.kubernetes.io/component: coordinator
      containers:
        - name: coordinator
          # EVALSWEEP_DATA_DIR=s3://BUCKET/PREFIX, and the store's usual variables.
          envFrom:
            - secretRef: {name: object-store}
          env:
            # Named again to keep its place: a variable can use only those before it.
            - name: REDIS_PASSWORD
            - name: EVALSWEEP_REDIS
              value: rediss+sentinel://:$(REDIS_PASSWORD)@redis-0:26379,redis-1:26379,redis-2:26379/evalsweep
            - {name: XDG_CACHE_HOME, value: /data}
          # /readyz is for the leader alone. A standby that was never ready would block every
          # rollout, and every drain of the leader's node.
          readinessProbe:
            httpGet: {path: /healthz}
      volumes:
        # A copy of the object store's text.
        - name: data
          emptyDir: {}
