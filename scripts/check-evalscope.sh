#!/usr/bin/env bash
# Runs a small local benchmark through the real evalscope. Needs pytest, and `cargo build` first.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-harnesses.sh evalscope
pytest tests/programs -m evalscope
