apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: gpu-worker
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: gpu-worker
spec:
  scaleTargetRef:
    name: gpu-worker
  minReplicaCount: 0
  maxReplicaCount: 4
  # Loading a model again takes minutes.
  cooldownPeriod: 600
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # 0 with no run, but empty with no coordinator, which leaves the replicas as they are.
        query: sum(evalsweep_units_pending{model=~"vllm/.*"}) or 0 * max(evalsweep_workers)
        ignoreNullValues: "false"
        # Pending units for each replica.
        threshold: "5000"
