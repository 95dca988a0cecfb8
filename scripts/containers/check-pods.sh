#!/usr/bin/env bash
# Runs k8s/base and the Job as real pods on one kubelet, in a network namespace that leads nowhere
# else, and deletes the coordinator's pod midway. FAILOVER=1 adds that component, and deletes Redis's
# primary too. Needs root, containerd and micromamba; run build.sh first.
set -euo pipefail
if [[ -z ${IN_OWN_NAMESPACES:-} ]]; then
  # shellcheck source=scripts/common.sh
  source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
  for program in ip:iproute2 iptables:iptables /usr/lib/cni/ptp:containernetworking-plugins; do
    command -v "${program%:*}" >/dev/null || "$root/scripts/install-system.sh" "${program#*:}"
  done
  conda_install kubernetes-node "kubernetes-node=1.34 kubernetes-server=1.34 kubernetes-client=1.34 etcd" kubelet
  [[ -z ${FAILOVER:-} ]] || provide weed seaweedfs
  IN_OWN_NAMESPACES=1 unshare --net --mount --propagation slave "$0"
  exit
fi
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
PATH=$cache/kubernetes-node/bin:$PATH node=10.243.0.1 units=240
unset "${!EVALSWEEP_@}" HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
export KUBECONFIG=$scratch/kubeconfig CONTAINERD_ADDRESS=$scratch/containerd.sock CONTAINERD_NAMESPACE=k8s.io
kube() { kubectl --cache-dir "$scratch/kubectl" --namespace evalsweep "$@"; }
calls() { grep -c call "$scratch/model.log" || true; }
end_pods() {
  kill "${kubelet:-}" 2>/dev/null || true
  ctr tasks list --quiet 2>/dev/null | xargs --no-run-if-empty ctr tasks delete --force >/dev/null 2>&1 || true
  pkill -f "containerd-shim.*$scratch" || true
  findmnt --list --noheadings --output TARGET | grep "^$scratch/" | sort -r | xargs --no-run-if-empty umount --lazy || true
}
trap 'end_pods; clean_up' EXIT

start_network() {
  mount --make-rshared /
  for folder in /var/log /var/lib/kubelet /var/lib/cni; do mkdir -p "$folder" && mount -t tmpfs none "$folder"; done
  ip link set lo up
  ip link add node type bridge && ip address add "$node/24" dev node && ip link set node up
  ip route add default dev node
  echo 1 >/proc/sys/net/ipv4/ip_forward
  mkdir "$scratch/cni"
  echo '{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
    "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}' >"$scratch/cni/pods.conflist"
}

start_runtime() {
  cat >"$scratch/containerd.toml" <<END
version = 2
root = "$scratch/containerd"
state = "$scratch/containerd-state"
grpc.address = "$CONTAINERD_ADDRESS"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/evalsweep-pause:check"
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$scratch/cni" }
END
  start containerd containerd --config "$scratch/containerd.toml"
  await containerd ctr version
  printf 'FROM evalsweep-base:check\nENTRYPOINT ["sleep", "infinity"]\n' |
    DOCKER_BUILDKIT=0 docker build --quiet --tag evalsweep-pause:check - >/dev/null 2>&1
  docker save evalsweep{,-base,-pause}:check | ctr images import - >/dev/null
}

start_cluster() {
  local token server=https://$node:6443
  token=$(openssl rand -hex 16)
  echo "$token,check,1,system:masters" >"$scratch/tokens.csv"
  openssl genrsa -out "$scratch/accounts.key" 2048 2>/dev/null
  kubectl config set-cluster check --server "$server" --certificate-authority "$scratch/certs/apiserver.crt" >/dev/null
  kubectl config set-credentials check --token "$token" >/dev/null
  kubectl config set-context check --cluster check --user check >/dev/null && kubectl config use-context check >/dev/null
  start etcd etcd --data-dir "$scratch/etcd" --unsafe-no-fsync
  start kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node" \
    --service-cluster-ip-range 10.96.0.0/24 --cert-dir "$scratch/certs" --token-auth-file "$scratch/tokens.csv" \
    --authorization-mode RBAC --service-account-issuer "$server" --service-account-key-file "$scratch/accounts.key" \
    --service-account-signing-key-file "$scratch/accounts.key"
  await kube-apiserver kube get --raw /readyz
  start controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false
  start scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
  start proxy kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override node --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0
  cat >"$scratch/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
failSwapOn: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {}
END
  start kubelet kubelet --config "$scratch/kubelet.yaml" --kubeconfig "$KUBECONFIG" --hostname-override node \
    --node-ip "$node" --root-dir "$scratch/kubelet" --cert-dir "$scratch/kubelet-certs"
  kubelet=$!
  await kubelet kube wait --for condition=Ready --timeout 1s node/node
}

# There is no DNS, no storage class and only one small node here. So services get fixed addresses, claims
# get folders, and pods lose their anti-affinity and their requests.
deploy() {
  cp -r "$root/k8s" "$scratch/k8s" && mkdir "$scratch/k8s/overlays/check"
  printf 'name = "sweep"\nmodels = ["openai/m"]\ncontext_modes = ["none"]\nseeds = [%s]\ndatasets = ["%s"]\n' \
    "$(seq -s, 20)" /usr/share/evalsweep/examples/data/horizon.jsonl >"$scratch/k8s/components/job/grid.toml"
  local services=(redis coordinator) number=2 aliases=""
  [[ -z ${FAILOVER:-} ]] || services=(redis-{0,1,2} coordinator-{0,1})
  cat >"$scratch/k8s/overlays/check/kustomization.yaml" <<END
namespace: evalsweep
resources: [../../base]
components: [../../components/job${FAILOVER:+, ../../components/failover}]
images: [{name: evalsweep, newTag: check}, {name: redis, newName: evalsweep-base, newTag: check}]
patches:
  - {target: {kind: StatefulSet}, patch: '{kind: any, metadata: {name: any}, spec: {template: {spec: {affinity: null}}}}'}
  - {target: {kind: StatefulSet|Deployment|Job}, patch: '- {op: remove, path: /spec/template/spec/containers/0/resources}'}
END
  for service in "${services[@]}"; do
    echo "  - {target: {kind: Service, name: $service}, patch: '- {op: add, path: /spec/clusterIP, value: 10.96.0.$number}'}"
    aliases+="{ip: 10.96.0.$((number++)), hostnames: [$service]},"
  done >>"$scratch/k8s/overlays/check/kustomization.yaml"
  echo "  - {target: {kind: StatefulSet|Deployment|Job}, patch: '- {op: add, path: /spec/template/spec/hostAliases, value: [$aliases]}'}" \
    >>"$scratch/k8s/overlays/check/kustomization.yaml"
  kube apply --filename "$root/k8s/base/namespace.yaml" >/dev/null
  for volume in 1 2 3 4; do
    install --directory --mode 777 "$scratch/volume-$volume"
    printf -- "---\n%s\n" "{apiVersion: v1, kind: PersistentVolume, metadata: {name: v$volume}, spec: {capacity: {storage: 20Gi},
      accessModes: [ReadWriteOnce], hostPath: {path: $scratch/volume-$volume}}}" | kube apply --filename - >/dev/null
  done
  kube create secret generic evalsweep --from-literal=token=check-token --from-literal=redis-password=check >/dev/null
  "$root/scripts/certificates.sh" "$scratch/tls" "${services[@]}"
  kube create secret generic evalsweep-tls --from-file="$scratch/tls" >/dev/null
  kube create secret generic provider-keys --from-literal=OPENAI_API_KEY=none \
    --from-literal=OPENAI_BASE_URL="http://$node:8000/v1" --from-literal=EVALSWEEP_CONCURRENCY=4 >/dev/null
  kube apply --kustomize "$scratch/k8s/overlays/check" >/dev/null
}

start_object_store() {
  mkdir "$scratch/objects"
  start objects env AWS_ACCESS_KEY_ID=check AWS_SECRET_ACCESS_KEY=check weed server -s3 -ip="$node" -dir="$scratch/objects" \
    -master.telemetry=false -master.raftHashicorp -master.volumeSizeLimitMB=16
  await objects curl --fail --aws-sigv4 aws:amz:us-east-1:s3 --user check:check --request PUT "http://$node:8333/text"
  kube create secret generic object-store --from-literal=EVALSWEEP_DATA_DIR=s3://text/fleet --from-literal=EVALSWEEP_PLAINTEXT=1 \
    --from-literal=AWS_ENDPOINT_URL="http://$node:8333" --from-literal={AWS_ACCESS_KEY_ID,AWS_SECRET_ACCESS_KEY}=check >/dev/null
}

give_up() { kube get pods,events >&2; tail -n 5 "$scratch"/{kubelet,proxy}.log >&2; die "$1"; }

start_network
start_runtime
start_cluster
start model python3 "$root/scripts/containers/slow_model.py" "$node" 8000 m
deploy
[[ -z ${FAILOVER:-} ]] || start_object_store
deadline=$((SECONDS + 150))
until (($(calls) >= 60)); do ((SECONDS < deadline)) || give_up "the run did not start"; sleep 1; done
for pod in coordinator-0 ${FAILOVER:+coordinator-1 redis-0}; do
  say "deleting $pod after $(calls) calls"
  kube delete pod "$pod" >/dev/null
done
kube wait --for condition=Complete --timeout 200s job/sweep >/dev/null || give_up "the Job did not complete"
rows=$(cat "$scratch"/volume-*/sweep/results.jsonl | wc -l)
((rows == units && $(calls) == units)) || die "$rows rows and $(calls) calls for $units units"
say "$rows rows from $(calls) calls"
