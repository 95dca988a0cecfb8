apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
  labels:
    app.kubernetes.io/name: evalsweep
    app.kubernetes.io/component: worker
spec:
  scaleTargetRef:
    name: worker
  # Someone must collect provider batches, and judge the GPU pool's answers.
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # 0 with no run, but empty with no coordinator, which leaves the replicas as they are.
        query: sum(evalsweep_units_pending{model!~"vllm/.*"}) or 0 * max(evalsweep_workers)
        ignoreNullValues: "false"
        # Pending units for each replica.
        threshold: "2000"
