#!/usr/bin/env bash
# Usage: install-harnesses.sh NAME…
# Installs the tested version of lm-eval, inspect, evalscope or mem0, each in an environment of its own
# under $HARNESS_HOME (default ${XDG_CACHE_HOME:-~/.cache}/evalsweep/harnesses).
set -euo pipefail
home=${HARNESS_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/evalsweep/harnesses}

for name in "$@"; do
  case $name in
    lm-eval) packages=('lm-eval[api]==0.4.13') ;;
    inspect) packages=(inspect-ai==0.3.298 openai==3.76.1 anthropic==2.25.0) ;;
    evalscope) packages=(evalscope==1.14.1) ;;
    mem0) packages=(mem0ai==2.2.1) ;;
    *) echo "$name is none of lm-eval, inspect, evalscope and mem0" >&2 && exit 2 ;;
  esac
  [[ -x $home/$name/bin/pip ]] || python3 -m venv "$home/$name"
  "$home/$name/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
done
