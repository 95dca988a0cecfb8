#!/usr/bin/env bash
# Runs all the Rust tests. Arguments go to `cargo test`. Tests start their own Redis on a free port.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-system.sh redis-server openssl
cargo test --workspace --locked "$@"
