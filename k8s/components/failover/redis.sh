#!/bin/sh
# Usage: redis.sh server|sentinel, on the hosts redis-0, redis-1 and redis-2.
#
# Each configuration is written once. Redis and Sentinel then keep in it which host is the primary,
# so that a host that comes back never takes itself for that.
set -eu
umask 077
name=$(hostname) file=/data/$1.conf

common() {
  cat <<END
dir /data
port 0
tls-port $1
tls-cert-file /tls/tls.crt
tls-key-file /tls/tls.key
tls-ca-cert-file /tls/ca.crt
tls-auth-clients no
tls-replication yes
requirepass $REDISCLI_AUTH
END
}

server() {
  common 6379
  [ "$name" = redis-0 ] || echo "replicaof redis-0 6379"
  cat <<END
masterauth $REDISCLI_AUTH
replica-announce-ip $name
repl-diskless-sync-delay 0
appendonly yes
save ""
# A primary that is cut off from the others must not accept replies that its successor will lack.
min-replicas-to-write 1
min-replicas-max-lag 3
END
}

sentinel() {
  common 26379
  cat <<END
sentinel resolve-hostnames yes
sentinel announce-hostnames yes
sentinel announce-ip $name
sentinel monitor evalsweep redis-0 6379 2
sentinel auth-pass evalsweep $REDISCLI_AUTH
sentinel down-after-milliseconds evalsweep 3000
sentinel failover-timeout evalsweep 5000
END
}

[ -f "$file" ] || { "$1" >"$file.new" && mv "$file.new" "$file"; }
[ "$1" = server ] || exec redis-server "$file" --sentinel
exec redis-server "$file" --maxmemory "${MAXMEMORY:-2gb}" --maxmemory-policy noeviction
