#!/usr/bin/env bash
# Runs evalsweep against a real language model: SmolLM2-135M-Instruct on llama.cpp, on the CPU.
set -euo pipefail

usage() {
  cat <<'END'
usage: scripts/real-model.sh [FLAG...]     run a small grid on a fleet; flags go to `evalsweep run`
       scripts/real-model.sh serve [PORT]  only serve the model, as `smollm2` (default port 18080)
       scripts/real-model.sh install       only install

Needs micromamba, python3 and curl. About 1.2 GB goes to ${XDG_CACHE_HOME:-~/.cache}/evalsweep.
  EVALSWEEP_BIN  the binary (default target/release/evalsweep)
  OUT            the output folder (default target/real-model)
  WINDOW         the model's window in tokens (default 4096, at most 8192)
  THREADS        llama.cpp's threads (default 1)
END
}

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
llama=$cache/llama.cpp/bin
model=$cache/SmolLM2-135M-Instruct-q8.gguf

install_model() {
  conda_install llama.cpp 'llama.cpp=*=cpu*' llama-server
  [[ -f $model ]] && return
  need python3 "install Python 3.10 or later"
  say "downloading and converting the model"
  local venv=$cache/venv checkpoint=$scratch/SmolLM2-135M-Instruct
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check gguf huggingface_hub
  HF_HUB_DISABLE_TELEMETRY=1 "$venv/bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct \
    config.json model.safetensors tokenizer.json tokenizer_config.json \
    --local-dir "$checkpoint" --quiet >/dev/null
  "$venv/bin/python" "$root/scripts/to_gguf.py" "$checkpoint" "$scratch/f16.gguf"
  "$llama/llama-quantize" "$scratch/f16.gguf" "$model.part" Q8_0 >"$scratch/quantize.log" 2>&1 ||
    die "quantizing failed: $(tail -n 5 "$scratch/quantize.log")"
  mv "$model.part" "$model"
}

# One slot, because llama.cpp divides the window among its slots.
serve() {
  exec "$llama/llama-server" --model "$model" --alias smollm2 --host 127.0.0.1 --port "$1" \
    --ctx-size "${WINDOW:-4096}" --parallel 1 --threads "${THREADS:-1}" --metrics --offline
}

run_grid() {
  local bin=${EVALSWEEP_BIN:-$root/target/release/evalsweep} llm redis grpc http worker
  [[ -x $bin ]] || die "$bin is missing; run \`cargo build --release\`, or set EVALSWEEP_BIN"
  need curl "install it with your package manager"
  install_model
  provide redis-server
  llm=$(free_port) redis=$(free_port) grpc=$(free_port) http=$(free_port)

  say "starting llama.cpp, Redis, a coordinator and two workers"
  start llama.cpp serve "$llm"
  await llama.cpp answers "http://127.0.0.1:$llm/health"
  start redis redis-server --bind 127.0.0.1 --port "$redis" --dir "$scratch" --save '' --appendonly yes
  await redis grep -q "Ready to accept connections" "$scratch/redis.log"
  start coordinator "$bin" coordinator --listen "127.0.0.1:$grpc" --http-listen "127.0.0.1:$http" \
    --data-dir "$scratch/coordinator" --redis "redis://127.0.0.1:$redis"
  await coordinator answers "http://127.0.0.1:$http/readyz"
  for worker in worker-1 worker-2; do
    start "$worker" "$bin" worker --coordinator "http://127.0.0.1:$grpc" --concurrency 1 \
      --endpoint "llama=http://127.0.0.1:$llm/v1"
  done

  "$bin" run --coordinator "http://127.0.0.1:$grpc" --name real-model --wait-seconds 60 \
    --out "${OUT:-$root/target/real-model}" \
    --models llama/smollm2 baseline/shortest --context-modes none raw:4 raw \
    --datasets "$root/examples/data/next-message.json" "$root/examples/data/horizon.jsonl" \
    --max-items 4 --max-tokens 16 --temperature 0 "$@"
}

case ${1:-} in
  -h | --help) usage ;;
  install) install_model ;;
  serve)
    install_model
    rm -rf "$scratch"
    serve "${2:-18080}"
    ;;
  "" | -*) run_grid "$@" ;;
  *)
    usage >&2
    exit 2
    ;;
esac
