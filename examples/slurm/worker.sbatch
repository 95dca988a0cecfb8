#!/bin/sh
# One GPU node of a fleet. Export EVALSWEEP_COORDINATOR, EVALSWEEP_TLS_CA and EVALSWEEP_TOKEN,
# submit a run with
# --detach, and then start as many nodes as you like:
#
#   sbatch --array=1-8 worker.sbatch serve.toml
#
#SBATCH --job-name=evalsweep
#SBATCH --gres=gpu:2
#SBATCH --time=12:00:00
# Early enough for the calls in flight to end and be stored.
#SBATCH --signal=B:TERM@700

# Slurm names the job's GPUs in CUDA_VISIBLE_DEVICES, so the serve file lists none.
exec evalsweep worker --serve "$1" --exit-when-idle "${IDLE_SECONDS:-300}"
