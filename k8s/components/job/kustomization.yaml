# Submits grid.toml, follows it, and leaves the output folder on a volume.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - job.yaml
configMapGenerator:
  - name: grid
    files: [grid.toml]
