# Redis, the coordinator and workers for hosted models. The Secrets are yours to create: see
# docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evalsweep
resources:
  - namespace.yaml
  - redis.yaml
  - coordinator.yaml
  - worker.yaml
  - network-policy.yaml
