#!/usr/bin/env bash
# Usage: install-system.sh PROGRAM…
# Installs each program that is not on PATH through the system's package manager.
set -euo pipefail

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
has() { command -v "$1" >/dev/null; }

for program in "$@"; do
  has "$program" && continue
  echo "Installing $program" >&2
  # Only Debian's family calls the package redis-server.
  package=${program%-server}
  if has apt-get; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$program"
  elif has brew; then brew install "$package"
  elif has dnf; then as_root dnf install -y "$package"
  elif has pacman; then as_root pacman -S --noconfirm "$package"
  elif has apk; then as_root apk add "$package"
  else
    echo "No known package manager: install $program yourself and run this again." >&2
    exit 1
  fi
done
