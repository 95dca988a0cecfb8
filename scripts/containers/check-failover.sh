#!/usr/bin/env bash
# Runs two coordinators, three Redis hosts with Sentinel, an object store and three workers as containers,
# on a network that leads nowhere else. During one run each is killed in turn, and then each is cut off.
# It takes twelve minutes. Run build.sh first.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
provide weed seaweedfs
project=evalsweep-failover subnet=10.245.0 password=check$RANDOM$RANDOM
machines=(coordinator-{0,1} redis-{0,1,2} objects worker-{0,1,2})
units=6600 slots=4 outage_seconds=16 most_seconds_idle=15
# Each worker is lost twice, with its calls in flight. A call costs a cent.
most_calls=$((units + 6 * slots))
export EVALSWEEP_TOKEN=check-$RANDOM$RANDOM

declare -A address
# Docker drops names from its own hosts file when a container leaves the network.
echo "127.0.0.1 localhost" >"$scratch/hosts"
number=10
for name in "${machines[@]}" model client; do
  address[$name]=$subnet.$((number++))
  echo "${address[$name]} $name" >>"$scratch/hosts"
done
remove() {
  docker ps --all --quiet --filter "name=^$project-" | xargs --no-run-if-empty docker rm --force >/dev/null
  docker network rm "$project" >/dev/null 2>&1 || true
}
trap 'remove; clean_up' EXIT

# machine NAME DOCKER_ARGUMENT…
machine() {
  docker run --detach --name "$project-$1" --hostname "$1" --network "$project" --ip "${address[$1]}" --volume "$scratch/hosts:/etc/hosts:ro" \
    --volume "$scratch/tls:/tls:ro" --env EVALSWEEP_TOKEN --env SSL_CERT_FILE=/tls/ca.crt "${@:2}" >/dev/null
}
calls() { docker logs "$project-model" 2>/dev/null | grep -c call || true; }
is_running() { [[ $(docker inspect --format '{{.State.Running}}' "$project-$1") == true ]]; }
give_up() {
  for name in redis-{0,1,2} coordinator-{0,1} client; do docker logs --timestamps --since 60s "$project-$name" >&2; done
  die "$1"
}

# longest_pause SINCE: the longest time since then, in seconds, in which the model got no call.
longest_pause() {
  docker logs --timestamps --since "$1" "$project-model" 2>/dev/null | cut -d' ' -f1 | date --file - +%s.%N |
    cat <(echo "$1") - <(date +%s.%N) | awk 'NR > 1 && $1 - last > most { most = $1 - last } { last = $1 } END { printf "%.1f", most }'
}

start_fleet() {
  docker network create --internal --subnet "$subnet.0/24" "$project" >/dev/null
  "$root/scripts/certificates.sh" "$scratch/tls" coordinator-{0,1} redis-{0,1,2}
  chmod -R a+rX "$scratch/tls"
  local keys=(--env AWS_ACCESS_KEY_ID=check --env "AWS_SECRET_ACCESS_KEY=$password")
  machine model --volume "$root/scripts/containers:/check:ro" evalsweep-base:check python3 /check/slow_model.py 0.0.0.0 8000 m
  machine objects "${keys[@]}" --volume "$(command -v weed):/weed:ro" evalsweep-base:check \
    /weed server -s3 -ip=objects -dir=/data -master.telemetry=false -master.raftHashicorp -master.volumeSizeLimitMB=16
  for name in redis-{0,1,2}; do
    machine "$name" --env "REDISCLI_AUTH=$password" --volume "$root/k8s/components/failover/redis.sh:/redis.sh:ro" \
      evalsweep-base:check sh -c '/redis.sh sentinel & exec /redis.sh server'
  done
  until echo "s3.bucket.create -name text" | docker exec --interactive "$project-objects" timeout 5 /weed shell -master=objects:9333 2>&1 |
    grep -q "created bucket"; do
    is_running objects || die "the object store did not start: $(docker logs --tail 5 "$project-objects" 2>&1)"
    sleep 1
  done
  for name in coordinator-{0,1}; do
    machine "$name" "${keys[@]}" --env AWS_ENDPOINT_URL=http://objects:8333 \
      --env "EVALSWEEP_REDIS=rediss+sentinel://:$password@redis-0:26379,redis-1:26379,redis-2:26379/evalsweep" evalsweep:check \
      coordinator --standby --listen 0.0.0.0:7700 --tls-cert /tls/tls.crt --tls-key /tls/tls.key --plaintext --data-dir s3://text/fleet
  done
  local fleet=(--coordinator "https://coordinator-0:7700,https://coordinator-1:7700" --tls-ca /tls/ca.crt)
  for name in worker-{0,1,2}; do
    machine "$name" --env OPENAI_API_KEY=none --env OPENAI_BASE_URL=http://model:8000/v1 evalsweep:check \
      worker "${fleet[@]}" --concurrency "$slots"
  done
  cat >"$scratch/grid.toml" <<END
models = [{ id = "openai/m", max_tokens = 1, price = { input = 0, output = 10000 } }]
datasets = ["/usr/share/evalsweep/examples/data/horizon.jsonl"]
context_modes = ["none"]
seeds = [$(seq -s, $((units / 12)))]
budget_usd = $((most_calls + 1))e-2
END
  machine client --volume "$scratch/grid.toml:/grid.toml:ro" evalsweep:check run /grid.toml "${fleet[@]}"
}

kill_machine() {
  docker kill "$project-$1" >/dev/null
  sleep "$outage_seconds"
  docker start "$project-$1" >/dev/null
}

cut_off() {
  docker network disconnect "$project" "$project-$1"
  sleep "$outage_seconds"
  docker network connect --ip "${address[$1]}" "$project" "$project-$1"
}

remove
start_fleet
until (($(calls) >= 100)); do is_running client || give_up "the run did not start"; sleep 1; done
for fault in kill_machine cut_off; do
  for name in "${machines[@]}"; do
    since=$(date +%s.%N)
    "$fault" "$name"
    sleep 6
    # One loss at a time: a former primary must become a replica, and a killed worker's lease must end.
    [[ $name != redis-* && $name != worker-2 ]] || sleep 14
    is_running client || give_up "the run ended before $fault $name"
    pause=$(longest_pause "$since")
    say "$fault $name: no call for $pause s"
    ((${pause%.*} < most_seconds_idle)) || give_up "work stood still for too long"
  done
done

[[ $(docker wait "$project-client") == 0 ]] || give_up "the run failed"
rows=$(docker cp "$project-client:/data/out/results.jsonl" - | tar --extract --to-stdout | wc -l)
((rows == units && $(calls) <= most_calls)) || give_up "$rows rows and $(calls) calls for $units units"
say "$rows rows from $(calls) calls, under a budget of $((most_calls + 1))"
