#!/usr/bin/env bash
# Runs examples/slurm/worker.sbatch on a Slurm of one node with two pretended GPUs, in a network
# namespace that leads nowhere else. Needs root. EVALSWEEP_BIN is the binary.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
if [[ -z ${IN_OWN_NAMESPACES:-} ]]; then
  "$root/scripts/install-system.sh" slurmctld slurmd munge
  command -v sbatch >/dev/null || "$root/scripts/install-system.sh" slurm-client
  command -v ip >/dev/null || "$root/scripts/install-system.sh" iproute2
  IN_OWN_NAMESPACES=1 unshare --net --mount "$0"
  exit
fi
bin=$(realpath "${EVALSWEEP_BIN:-$root/target/release/evalsweep}")
cd "$scratch"
unset "${!EVALSWEEP_@}"
ln -s "$bin" evalsweep
export PATH=$scratch:$PATH SLURM_CONF=$scratch/slurm.conf EVALSWEEP_COORDINATOR=http://127.0.0.1:7700 EVALSWEEP_TOKEN=check-$RANDOM$RANDOM
ip link set lo up
# Slurm resolves no address on a machine that has only loopback.
ip link add node type bridge && ip address add 10.243.0.1/24 dev node && ip link set node up
mkdir -p /run/munge && mount -t tmpfs none /run/munge
mkdir state spool && head -c 256 /dev/urandom >munge.key && chmod 600 munge.key
cat >slurm.conf <<END
ClusterName=check
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
GresTypes=gpu
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=1 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
END
printf 'Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n' >gres.conf
cat >serve.toml <<END
command = ["python3", "$root/scripts/containers/slow_model.py", "127.0.0.1", "{port}", "{name}"]
models = [{ name = "a", path = "a" }, { name = "b", path = "b" }, { name = "c", path = "c", gpus = 2 }]
END
start munged munged --foreground --force --key-file munge.key --pid-file munged.pid --seed-file munge.seed
await munged munge --no-input
start slurmctld slurmctld -D
start slurmd slurmd -D
await slurmd sh -c 'sinfo | grep -q idle'
start coordinator evalsweep coordinator --data-dir data
await coordinator evalsweep status

start client evalsweep run --models vllm/{a,b,c} --datasets "$root/examples/data/horizon.jsonl" --wait-seconds 60
client=$!
IDLE_SECONDS=5 sbatch --cpus-per-task 1 --mem 0 --quiet --wait --output job.log "$root/examples/slurm/worker.sbatch" serve.toml || die "the job failed: $(cat job.log)"
wait "$client" || die "the run failed: $(cat client.log)"
say "$(wc -l <out/results.jsonl) rows; $(grep -c '^loading' job.log) loads for 3 models; the idle job ended by itself"
