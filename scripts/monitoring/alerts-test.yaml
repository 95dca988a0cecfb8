# Run by scripts/check-monitoring.sh, which takes rules.yaml from k8s/components/monitoring/alerts.yaml.
# Samples are a minute apart. A check without `exp_alerts` expects silence.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a restart of the coordinator is no alarm, but its absence is
    interval: 1m
    input_series:
      - {series: evalsweep_store_up, values: 1 1 stale _ 1 1 1 1 1 1 stale}
    alert_rule_test:
      - {alertname: EvalsweepCoordinatorDown, eval_time: 3m}
      - {alertname: EvalsweepCoordinatorDown, eval_time: 14m}
      - alertname: EvalsweepCoordinatorDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No coordinator answers, so no call starts. Read its log.

  - name: a restart of Redis is no alarm, but an outage is
    interval: 1m
    input_series:
      - {series: evalsweep_store_up, values: 1 0 1 1 0 0 0}
    alert_rule_test:
      - {alertname: EvalsweepStoreDown, eval_time: 1m}
      - alertname: EvalsweepStoreDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The checkpoint cannot be written, so no call starts. Is Redis down or full?

  - name: a model is stalled unless it moves, has finished or waits for a batch
    interval: 1m
    input_series:
      - {series: 'evalsweep_units_pending{run="r",model="stuck"}', values: 50+0x60}
      - {series: 'evalsweep_units_total{run="r",model="stuck",status="ok"}', values: 0+5x10 50+0x50}
      - {series: 'evalsweep_model_waiting{run="r",model="stuck",reason="batch"}', values: 0+0x60}
      - {series: 'evalsweep_model_waiting{run="r",model="stuck",reason="limit"}', values: 1+0x60}
      - {series: 'evalsweep_units_pending{run="r",model="moving"}', values: 100-1x60}
      - {series: 'evalsweep_units_total{run="r",model="moving",status="ok"}', values: 0+1x60}
      - {series: 'evalsweep_units_total{run="r",model="moving",status="error"}', values: 0+0x60}
      - {series: 'evalsweep_units_pending{run="r",model="done"}', values: 0+0x60}
      - {series: 'evalsweep_units_total{run="r",model="done",status="ok"}', values: 100+0x60}
      - {series: 'evalsweep_units_pending{run="r",model="batched"}', values: 100+0x60}
      - {series: 'evalsweep_units_total{run="r",model="batched",status="ok"}', values: 0+0x60}
      - {series: 'evalsweep_model_waiting{run="r",model="batched",reason="batch"}', values: 1+0x60}
    alert_rule_test:
      - {alertname: EvalsweepRunStalled, eval_time: 35m}
      - alertname: EvalsweepRunStalled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: stuck}
            exp_annotations: {summary: stuck finishes no units of r.}

  - name: errors count by their recent share
    interval: 1m
    input_series:
      - {series: 'evalsweep_units_total{run="r",model="bad",status="ok"}', values: 0+75x30}
      - {series: 'evalsweep_units_total{run="r",model="bad",status="error"}', values: 0+25x30}
      - {series: 'evalsweep_units_total{run="r",model="fair",status="ok"}', values: 0+99x30}
      - {series: 'evalsweep_units_total{run="r",model="fair",status="error"}', values: 0+1x30}
      - {series: 'evalsweep_units_total{run="old",model="bad",status="error"}', values: 500+0x30}
    alert_rule_test:
      - alertname: EvalsweepUnitErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: bad}
            exp_annotations: {summary: bad fails 25% of its units in r.}

  - name: a model may take a quarter of an hour to load
    interval: 1m
    input_series:
      - {series: 'evalsweep_model_waiting{run="r",model="slow",reason="no_worker"}', values: 1+0x15 0+0x15}
      - {series: 'evalsweep_model_waiting{run="r",model="absent",reason="no_worker"}', values: 1+0x30}
    alert_rule_test:
      - {alertname: EvalsweepNoWorker, eval_time: 15m}
      - alertname: EvalsweepNoWorker
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: absent}
            exp_annotations: {summary: absent waits for a worker in r.}

  - name: a refusal stops a model, and a rate limit does not
    interval: 1m
    input_series:
      - {series: 'evalsweep_model_waiting{run="r",model="locked",reason="refused"}', values: 1+0x5}
      - {series: 'evalsweep_model_waiting{run="r",model="locked",reason="budget"}', values: 0+0x5}
      - {series: 'evalsweep_model_waiting{run="r",model="paced",reason="limit"}', values: 1+0x5}
    alert_rule_test:
      - alertname: EvalsweepModelStopped
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: locked, reason: refused}
            exp_annotations: {summary: locked is stopped (refused) until r is submitted again.}

  - name: the budget covers all of a run's models, and matters only while units are left
    interval: 1m
    input_series:
      - {series: 'evalsweep_budget_usd{run="r"}', values: 100 100}
      - {series: 'evalsweep_cost_usd_total{run="r",model="a"}', values: 40 50}
      - {series: 'evalsweep_cost_usd_total{run="r",model="b"}', values: 40 45}
      - {series: 'evalsweep_units_pending{run="r",model="a"}', values: 9 5}
      - {series: 'evalsweep_budget_usd{run="done"}', values: 10 10}
      - {series: 'evalsweep_cost_usd_total{run="done",model="a"}', values: 9.9 9.9}
      - {series: 'evalsweep_units_pending{run="done",model="a"}', values: 0 0}
    alert_rule_test:
      - {alertname: EvalsweepBudgetNearlySpent, eval_time: 0m}
      - alertname: EvalsweepBudgetNearlySpent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, run: r}
            exp_annotations: {summary: r has spent 95% of its budget and has units left.}
