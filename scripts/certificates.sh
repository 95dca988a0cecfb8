#!/usr/bin/env bash
# Makes an authority of your own, and one certificate for these hosts and for loopback:
#
#   scripts/certificates.sh tls coordinator.example.com
#
# The folder gets tls.crt and tls.key for the servers, and ca.crt for all who connect to them.
set -euo pipefail
folder=${1:?name a folder, and then the hosts} names=DNS:localhost,IP:127.0.0.1
shift
for host in "$@"; do
  if [[ $host =~ ^[0-9.]+$ ]]; then names+=,IP:$host; else names+=,DNS:$host; fi
done
umask 077
mkdir "$folder"
cd "$folder"
new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825)
"${new[@]}" -subj "/CN=evalsweep authority" -keyout ca.key -out ca.crt 2>/dev/null
"${new[@]}" -subj /CN=evalsweep -CA ca.crt -CAkey ca.key -keyout tls.key -out tls.crt \
  -addext "subjectAltName=$names" -addext basicConstraints=CA:FALSE 2>/dev/null
# Without its key, the authority can vouch for nothing else.
rm ca.key
chmod a+r ca.crt
