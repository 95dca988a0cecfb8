# A fleet that outlives any one node: two coordinators, and three Redis servers with Sentinel. It needs
# three nodes and the Secret `object-store`. List it after the other components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - services.yaml
  - disruption.yaml
  - network-policy.yaml
configMapGenerator:
  - name: redis-start
    files: [redis.sh]
patches:
  - path: coordinator.yaml
  - path: redis.yaml
  - target: {kind: StatefulSet, name: coordinator}
    patch: |
      - {op: remove, path: /spec/volumeClaimTemplates}
      - {op: replace, path: /spec/template/spec/containers/0/args/3, value: --standby}
  - target: {kind: Service, name: coordinator|redis}
    patch: '{$patch: delete, apiVersion: v1, kind: Service, metadata: {name: any}}'
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args/1
        value: --coordinator=https://coordinator-0:7700,https://coordinator-1:7700
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {matchLabels: {app.kubernetes.io/name: evalsweep}}
            matchLabelKeys: [app.kubernetes.io/component]
  - target: {kind: Job}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args/2
        value: --coordinator=https://coordinator-0:7700,https://coordinator-1:7700
