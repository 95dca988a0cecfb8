#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [PARSER…]]
# Runs libFuzzer on each parser of tests/fuzz/seeds. What it finds is kept in target/fuzz/PARSER-*.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-180}
parsers=("${@:2}")
((${#parsers[@]})) || mapfile -t parsers < <(ls tests/fuzz/seeds)

# Naming the target keeps the instrumentation out of build scripts.
target=$(rustc --print host-tuple)
RUSTFLAGS="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
  -Cllvm-args=-sanitizer-coverage-trace-compares -Copt-level=1 -Cdebug-assertions" \
  cargo build --package evalsweep-fuzz --example fuzz --features libfuzzer \
  --target "$target" --target-dir target/fuzz

for parser in "${parsers[@]}"; do
  echo "Fuzzing $parser" >&2
  mkdir -p "target/fuzz/corpus/$parser"
  PARSER=$parser "target/fuzz/$target/debug/examples/fuzz" \
    "target/fuzz/corpus/$parser" "tests/fuzz/seeds/$parser" \
    -max_total_time="$seconds" -timeout=20 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="target/fuzz/$parser-"
done
