#!/usr/bin/env bash
# Runs compose.yaml on networks that lead nowhere else. During a run it kills one worker and the
# coordinator, and cuts the other worker off its network. Run build.sh first.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
export EVALSWEEP_TOKEN=check-$RANDOM$RANDOM REDIS_PASSWORD=check$RANDOM$RANDOM
project=evalsweep-check units=240 at_once=8

# Debian's is of version 1, which cannot read the file.
conda_install docker-compose docker-compose docker-compose
PATH=$cache/docker-compose/bin:$PATH
touch "$scratch/env"
cat >"$scratch/check.yaml" <<END
services:
  redis: {image: "evalsweep-base:check"}
  coordinator: {image: "evalsweep:check", environment: {EVALSWEEP_LEASE_SECONDS: "5"}}
  worker:
    image: evalsweep:check
    stop_grace_period: 5s
    environment: {OPENAI_API_KEY: none, ANTHROPIC_API_KEY: "", GEMINI_API_KEY: "", OPENAI_BASE_URL: "http://model:8000/v1", EVALSWEEP_CONCURRENCY: "$((at_once / 2))"}
  model:
    image: evalsweep-base:check
    command: [python3, /slow_model.py, 0.0.0.0, "8000", m]
    stop_grace_period: 0s
    volumes: ["$root/scripts/containers/slow_model.py:/slow_model.py:ro"]
networks:
  default: {internal: true}
END
compose() { docker-compose --project-name "$project" --env-file "$scratch/env" --file "$root/compose.yaml" --file "$scratch/check.yaml" "$@"; }
calls() { docker logs "$(compose ps --quiet model)" 2>/dev/null | grep -c call || true; }
after_calls() { until (($(calls) >= $1)); do kill -0 "$client" || die "the run ended early: $(cat "$scratch/client.log")"; sleep 0.5; done; }
trap 'docker rm --force "$project-client" >/dev/null 2>&1 || true; compose down --volumes >/dev/null 2>&1; clean_up' EXIT

compose up --detach --no-build >"$scratch/up.log" 2>&1 || die "$(cat "$scratch/up.log")"
mapfile -t workers < <(compose ps --quiet worker)
docker run --name "$project-client" --network "${project}_default" --env EVALSWEEP_TOKEN evalsweep:check \
  run --plaintext --coordinator http://coordinator:7700 --models openai/m --seeds {1..20} --context-modes none \
  --datasets /usr/share/evalsweep/examples/data/horizon.jsonl >"$scratch/client.log" 2>&1 &
client=$!

after_calls 30
say "killing a worker"
docker kill "${workers[0]}" >/dev/null && docker start "${workers[0]}" >/dev/null
after_calls 80
say "cutting the other off for 8 s"
docker network disconnect "${project}_default" "${workers[1]}" && sleep 8
docker network connect "${project}_default" "${workers[1]}"
after_calls 160
say "killing the coordinator"
coordinator=$(compose ps --quiet coordinator)
docker kill "$coordinator" >/dev/null && docker start "$coordinator" >/dev/null

wait "$client" || die "the run failed: $(tail -n 5 "$scratch/client.log")"
grep -q "$units/$units units" "$scratch/client.log" || die "units are missing: $(cat "$scratch/client.log")"
(($(calls) <= units + at_once)) || die "$(calls) calls for $units units"
say "$units units from $(calls) calls"
