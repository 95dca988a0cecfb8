#!/usr/bin/env bash
# Builds the Dockerfile as evalsweep:check without a registry, on stand-ins for its base images:
# Debian from debootstrap, and this machine's Rust. evalsweep-base:check also stands in for Redis's image.
# Needs root and Docker. OPT_LEVEL=0 builds in a third of the time, and EVALSWEEP_BIN names a binary to
# take in place of building one.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

if ! docker image inspect evalsweep-base:check >/dev/null 2>&1; then
  "$root/scripts/install-system.sh" debootstrap
  say "making the base images"
  debootstrap --variant=minbase --include=ca-certificates,python3,redis-server bookworm "$scratch/root" >"$scratch/log" 2>&1 ||
    die "debootstrap failed: $(tail -n 5 "$scratch/log")"
  rm -r "$scratch"/root/var/cache/apt/archives
  tar -C "$scratch/root" -c . | docker import --change 'WORKDIR /data' - evalsweep-base:check >/dev/null
fi
if [[ -n ${EVALSWEEP_BIN:-} ]]; then
  mkdir "$scratch/image" && cp -r "$root/examples" "$scratch/image" && cp "$EVALSWEEP_BIN" "$scratch/image/evalsweep"
  sed -n '/^FROM ${RUNTIME_IMAGE}/,$p' "$root/Dockerfile" |
    sed 's/${RUNTIME_IMAGE}/evalsweep-base:check/; /ca-certificates/d; s|--from=build /||' >"$scratch/image/Dockerfile"
  DOCKER_BUILDKIT=0 docker build --quiet --network none --tag evalsweep:check "$scratch/image"
  exit
fi
if ! docker image inspect evalsweep-rust:check >/dev/null 2>&1; then
  debootstrap --variant=minbase --include=ca-certificates,gcc,libc6-dev bookworm "$scratch/rust" >"$scratch/log" 2>&1 ||
    die "debootstrap failed: $(tail -n 5 "$scratch/log")"
  cp -a "$(rustc --print sysroot)"/{bin,lib} "$scratch/rust/usr/local/"
  (cd "$root" && cargo vendor --quiet --locked "$scratch/rust/vendor")
  mkdir "$scratch/rust/.cargo"
  printf '[source.crates-io]\nreplace-with = "vendor"\n[source.vendor]\ndirectory = "/vendor"\n' >"$scratch/rust/.cargo/config.toml"
  tar -C "$scratch/rust" -c . | docker import --change 'ENV PATH=/usr/local/bin:/usr/bin' \
    --change "ENV CARGO_PROFILE_RELEASE_OPT_LEVEL=${OPT_LEVEL:-3}" - evalsweep-rust:check >/dev/null
fi
DOCKER_BUILDKIT=0 docker build --quiet --network none --tag evalsweep:check \
  --build-arg RUST_IMAGE=evalsweep-rust:check --build-arg RUNTIME_IMAGE=evalsweep-base:check "$root"
docker run --rm --network none evalsweep:check --version
