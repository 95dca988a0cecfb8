apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evalsweep
resources:
  - ../../base
components:
  - ../../components/job
  - ../../components/failover
