#!/usr/bin/env bash
# Usage: simulate.sh [SCHEDULES]
# Puts the scheduler through many more seeded schedules of faults than the tests do.
set -euo pipefail
cd "$(dirname "$0")/.."
SCHEDULES=${1:-100000} cargo test --release --package evalsweep-coordinator --lib every_schedule -- --show-output
