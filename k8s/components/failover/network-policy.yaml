apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sentinel
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: evalsweep, app.kubernetes.io/component: redis}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: evalsweep}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [coordinator, redis]}
      ports: [{port: 6379}, {port: 26379}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: evalsweep, app.kubernetes.io/component: redis}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
