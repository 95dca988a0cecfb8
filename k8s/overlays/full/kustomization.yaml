# Everything at once. Copy this folder, name your image, and remove what you do not need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evalsweep
resources:
  - ../../base
components:
  - ../../components/gpu
  - ../../components/job
  - ../../components/monitoring
  - ../../components/autoscaling
  - ../../components/gpu-autoscaling
images:
  - name: evalsweep
    newName: registry.example.com/evalsweep
    newTag: 0.1.0
