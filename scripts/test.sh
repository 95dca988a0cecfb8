#!/usr/bin/env bash
# Runs all the Rust tests. Arguments go to `cargo test`. Tests start their own Redis and S3 server on free ports.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-system.sh redis-server openssl curl
# shellcheck source=scripts/common.sh
source scripts/common.sh
provide weed seaweedfs
cargo test --workspace --locked "$@"
