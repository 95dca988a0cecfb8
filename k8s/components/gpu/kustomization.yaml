# One pool of GPU pods for all the models in serve.toml. Each pod loads what the queue needs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pool.yaml
configMapGenerator:
  - name: serve
    files: [serve.toml]
