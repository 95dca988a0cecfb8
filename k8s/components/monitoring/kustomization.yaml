# Scraping, alerts and a dashboard, for the Prometheus Operator and Grafana.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scraping.yaml
  - alerts.yaml
configMapGenerator:
  - name: evalsweep-dashboard
    files: [evalsweep.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
