apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: evalsweep
  labels:
    app.kubernetes.io/name: evalsweep
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: evalsweep
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
    # vLLM listens on loopback, so its worker passes its metrics on.
    - port: metrics
      path: /metrics/servers
      interval: 15s
      # Without a label of its own, its `up` series would collide with the first one's.
      relabelings:
        - {targetLabel: endpoint, replacement: servers}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: evalsweep
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9464
