# shellcheck shell=bash
# Sourced by the scripts beside it: installs tools, and starts servers that end with the script.

# shellcheck disable=SC2034 # For those scripts.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/evalsweep
scratch=$(mktemp -d)
children=()

say() { echo "$(basename "$0" .sh): $*" >&2; }
die() { say "$*"; exit 1; }
need() { command -v "$1" >/dev/null || die "$1 is missing; $2"; }

# Last started, first stopped: workers hand their work back before the coordinator goes.
clean_up() {
  local index
  for ((index = ${#children[@]} - 1; index >= 0; index--)); do
    kill "${children[index]}" 2>/dev/null || true
    wait "${children[index]}" 2>/dev/null || true
  done
  rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# conda_install FOLDER "PACKAGE…" PROGRAM
conda_install() {
  [[ -x $cache/$1/bin/$3 ]] && return
  need micromamba "see https://mamba.readthedocs.io"
  say "installing $1"
  local packages
  read -ra packages <<<"$2"
  micromamba create --yes --quiet --prefix "$cache/$1" --channel conda-forge "${packages[@]}" >&2
}

# provide PROGRAM [PACKAGE]: from the PATH, or else from conda-forge.
provide() {
  command -v "$1" >/dev/null && return
  conda_install "${2:-$1}" "${2:-$1}" "$1"
  PATH=$PATH:$cache/${2:-$1}/bin
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# start NAME COMMAND...
start() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  children+=($!)
}

# await NAME COMMAND...: waits until the command succeeds, while the process started last lives.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" >"$scratch/awaited" 2>&1; do
    if ! kill -0 "${children[${#children[@]} - 1]}" 2>/dev/null || ((SECONDS > deadline)); then
      die "$1 did not start: $(tail -n 10 "$scratch/$1.log" "$scratch/awaited")"
    fi
    sleep 0.2
  done
}

answers() { curl --silent --fail --noproxy '*' "$1"; }
