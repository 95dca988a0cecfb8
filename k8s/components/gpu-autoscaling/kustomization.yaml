# Scales the GPU pool, down to nothing. Needs KEDA and the gpu and monitoring components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaled-object.yaml
patches:
  # Otherwise each `kubectl apply` would undo the scaling.
  - target: {kind: Deployment, name: gpu-worker}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
