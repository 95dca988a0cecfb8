# Gives the base's workers and the Job the harnesses. Build the Dockerfile beside this file, and name
# it under `images` as evalsweep-harnesses. List this component after `job`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment|Job, name: worker|sweep}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: evalsweep-harnesses}
      - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 4Gi}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --harness=lm-eval=/opt/lm-eval/bin/python}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --harness=inspect=/opt/inspect/bin/python}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --harness=evalscope=/opt/evalscope/bin/python}
  # The harnesses download their datasets to the home folder, which is here.
  - target: {kind: Deployment, name: worker}
    patch: |
      - {op: replace, path: /spec/template/spec/volumes/1/emptyDir/sizeLimit, value: 20Gi}
