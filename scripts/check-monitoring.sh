#!/usr/bin/env bash
# Tests the alert rules with promtool. Then a real Prometheus scrapes a real fleet that meets every
# kind of trouble: each query of the dashboard and the autoscalers must have data, and each alert's
# condition must come true. Also checks gRPC health and reflection. Takes under a minute.
#
# Needs python3, curl and, for tools that are missing, micromamba.
# EVALSWEEP_BIN is the binary (default target/release/evalsweep).
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

bin=$(realpath -m "${EVALSWEEP_BIN:-$root/target/release/evalsweep}")
helpers=$root/scripts/monitoring
[[ -x $bin ]] || die "$bin is missing; run \`cargo build --release\`, or set EVALSWEEP_BIN"
need python3 "install Python 3.10 or later"
need curl "install it with your package manager"
provide redis-server
# Debian's package has promtool too, which conda-forge's lacks.
command -v promtool >/dev/null || "$root/scripts/install-system.sh" prometheus
need promtool "install Prometheus from your package manager"
provide grpcurl

# The user's .env and settings must not point this fleet at their own.
cd "$scratch"
unset "${!EVALSWEEP_@}"
export EVALSWEEP_TOKEN=check-$RANDOM$RANDOM no_proxy=127.0.0.1
model=$(free_port) redis=$(free_port)
grpc=127.0.0.1:$(free_port) prometheus=127.0.0.1:$(free_port)
coordinator_http=127.0.0.1:$(free_port) worker_http=127.0.0.1:$(free_port)

test_rules() {
  sed '1,/^spec:/d' "$root/k8s/components/monitoring/alerts.yaml" >rules.yaml
  cp "$helpers/alerts-test.yaml" .
  promtool check rules rules.yaml
  promtool test rules alerts-test.yaml
}

start_prometheus() {
  cat >prometheus.yaml <<END
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [rules.yaml]
scrape_configs:
  - job_name: evalsweep
    static_configs:
      - targets: ["$coordinator_http", "$worker_http"]
END
  start prometheus prometheus --config.file prometheus.yaml --storage.tsdb.path tsdb \
    --web.listen-address "$prometheus"
  await prometheus answers "http://$prometheus/-/ready"
}

start_fleet() {
  start model python3 "$helpers/model_server.py" "$model"
  await model answers "http://127.0.0.1:$model/v1/models"
  start redis redis-server --bind 127.0.0.1 --port "$redis" --save '' --appendonly yes
  redis_pid=$!
  await redis grep -q "Ready to accept connections" redis.log
  start coordinator "$bin" coordinator --listen "$grpc" --http-listen "$coordinator_http" \
    --data-dir data --redis "redis://127.0.0.1:$redis"
  coordinator_pid=$!
  await coordinator answers "http://$coordinator_http/readyz"
  start worker "$bin" worker --coordinator "http://$grpc" --http-listen "$worker_http" \
    --endpoint "mock=http://127.0.0.1:$model/v1"
  worker_pid=$!
  # Asked to stop, it would wait for its hung call.
  trap '{ kill -KILL "$worker_pid" && wait "$worker_pid"; } 2>/dev/null || true; clean_up' EXIT
  await worker answers "http://$worker_http/readyz"
}

# grpc_says TEXT ARGUMENT...
grpc_says() {
  local answer
  answer=$(grpcurl -plaintext "${@:2}")
  [[ $answer == *"$1"* ]] || die "expected $1 from grpcurl, but got: $answer"
}

check_grpc() {
  grpc_says '"SERVING"' "$grpc" grpc.health.v1.Health/Check
  grpc_says evalsweep.v1.Runs "$grpc" list
  grpc_says '"workers": 1' -H "authorization: Bearer $EVALSWEEP_TOKEN" "$grpc" evalsweep.v1.Runs/Status
  say "gRPC health, reflection and a call by reflection: ok"
}

client() { "$bin" "$@" --coordinator "http://$grpc" >client.log 2>&1 || die "$1: $(cat client.log)"; }
expect() { python3 "$helpers/expect.py" "http://$prometheus" "$@"; }
scrape() { answers "http://$1/metrics"; }
series() { scrape "$1" | sed -n 's/^\(evalsweep_.*\) [^ ]*$/\1/p'; }
all_series() { { series "$coordinator_http" && series "$worker_http"; } | sort; }

check_deletion() {
  client cancel thrifty
  all_series >series.before
  client delete thrifty
  sleep 10
  all_series | comm -23 series.before - >series.gone
  grep 'run="thrifty"' series.before | diff - series.gone ||
    die "the series that went (>) are not those of the deleted run (<)"
  say "only the deleted run's series are gone"
}

test_rules
start_prometheus
start_fleet
check_grpc
# A counter's rise shows only if Prometheus saw it before.
expect query 'count(up == 1) == 2'
for run in troubled thrifty; do
  client run "$helpers/$run.toml" --out "$run" --detach
done
expect dashboard "$root/k8s/components/monitoring/dashboard.json"
expect scalers "$root"/k8s/components/*/scaled-object.yaml
expect alerts EvalsweepRunStalled EvalsweepUnitErrors EvalsweepNoWorker EvalsweepModelStopped \
  EvalsweepBudgetNearlySpent
for address in "$coordinator_http" "$worker_http"; do
  scrape "$address" | promtool check metrics
done
say "promtool check metrics: ok"
check_deletion

kill "$redis_pid"
expect alerts EvalsweepStoreDown
kill "$coordinator_pid"
expect alerts EvalsweepCoordinatorDown
expect every-alert-seen
