#!/usr/bin/env bash
# Runs a grid through a real LiteLLM proxy on loopback, whose models give mock replies: once as
# OPENAI_BASE_URL and once as --endpoint. EVALSWEEP_BIN names the binary, and LITELLM an installed proxy.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
bin=${EVALSWEEP_BIN:-$root/target/release/evalsweep}
litellm=${LITELLM:-$cache/litellm/bin/litellm}
[[ -x $bin ]] || die "$bin is missing; run \`cargo build --release\`, or set EVALSWEEP_BIN"
if [[ ! -x $litellm ]]; then
  say "installing LiteLLM"
  python3 -m venv "$cache/litellm"
  "$cache/litellm/bin/pip" install --quiet --disable-pip-version-check 'litellm[proxy]'
fi

port=$(free_port) key=sk-$RANDOM$RANDOM$RANDOM$RANDOM$RANDOM$RANDOM$RANDOM
echo "model_list:" >"$scratch/proxy.yaml"
for model in gpt=openai/gpt-5.4-mini claude=anthropic/claude-haiku-4-5 gemini=gemini/gemini-3.8-flash; do
  cat >>"$scratch/proxy.yaml" <<END
  - model_name: ${model%=*}
    litellm_params: {model: ${model#*=}, api_key: none, api_base: "http://127.0.0.1:1", mock_response: "B"}
END
done
start litellm env LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True \
  LITELLM_MASTER_KEY="$key" "$litellm" --config "$scratch/proxy.yaml" --host 127.0.0.1 --port "$port" --telemetry False
await litellm answers "http://127.0.0.1:$port/health/liveliness"

grid=(--datasets "$root/examples/data/horizon.jsonl" --context-modes none raw)
OPENAI_BASE_URL=http://127.0.0.1:$port/v1 OPENAI_API_KEY=$key \
  "$bin" run "${grid[@]}" --models openai/{gpt,claude,gemini} --out "$scratch/as-openai"
PROXY_API_KEY=$key "$bin" run "${grid[@]}" --models proxy/{gpt,claude,gemini} \
  --endpoint "proxy=http://127.0.0.1:$port/v1" --out "$scratch/as-endpoint"
if grep -q 'GET /health HTTP' "$scratch/litellm.log"; then
  die "the proxy's /health was asked, which calls every model"
fi
say "both runs are complete, and /health was never asked"
