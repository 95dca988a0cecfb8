# A pool of GPU pods, each with vLLM and a worker. Copy pool.yaml for each further model.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pool.yaml
