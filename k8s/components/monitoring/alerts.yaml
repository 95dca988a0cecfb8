# What stands under `spec` is a plain Prometheus rule file. Tests: scripts/monitoring/alerts-test.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: evalsweep
  labels:
    app.kubernetes.io/name: evalsweep
spec:
  groups:
    - name: evalsweep
      rules:
        - alert: EvalsweepCoordinatorDown
          expr: absent(evalsweep_store_up)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No coordinator answers, so no call starts. Read its log.

        - alert: EvalsweepStoreDown
          expr: max(evalsweep_store_up) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The checkpoint cannot be written, so no call starts. Is Redis down or full?

        # A rate limit is no excuse here: under one, units still finish.
        - alert: EvalsweepRunStalled
          expr: |
            sum by (run, model) (evalsweep_units_pending) > 0
            and sum by (run, model) (increase(evalsweep_units_total[15m])) == 0
            unless on (run, model) evalsweep_model_waiting{reason!="limit"} == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.model }} finishes no units of {{ $labels.run }}."

        - alert: EvalsweepUnitErrors
          expr: |
            sum by (run, model) (increase(evalsweep_units_total{status="error"}[15m]))
            / sum by (run, model) (increase(evalsweep_units_total[15m])) > 0.05
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.model }} fails {{ $value | humanizePercentage }} of its units in {{ $labels.run }}."

        # Long enough for a GPU node to start and load a model.
        - alert: EvalsweepNoWorker
          expr: max by (run, model) (evalsweep_model_waiting{reason="no_worker"}) == 1
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.model }} waits for a worker in {{ $labels.run }}."

        - alert: EvalsweepModelStopped
          expr: max by (run, model, reason) (evalsweep_model_waiting{reason=~"refused|budget"}) == 1
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.model }} is stopped ({{ $labels.reason }}) until {{ $labels.run }} is submitted again."

        - alert: EvalsweepBudgetNearlySpent
          expr: |
            sum by (run) (evalsweep_cost_usd_total) / max by (run) (evalsweep_budget_usd) > 0.9
            and sum by (run) (evalsweep_units_pending) > 0
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.run }} has spent {{ $value | humanizePercentage }} of its budget and has units left."
