#!/bin/sh
# One GPU node of a fleet. Export EVALSWEEP_COORDINATOR, EVALSWEEP_TLS_CA and EVALSWEEP_TOKEN,
# submit a run with --detach, and then start as many nodes as you like:
#
#   sbatch --array=1-8 worker.sbatch serve.toml
#
#SBATCH --job-name=evalsweep
#SBATCH --gres=gpu:2
# Slurm's default of one CPU and little memory is not enough for vLLM.
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=12:00:00
# Early enough for the calls in flight to end and be stored, under the longest default timeout.
#SBATCH --signal=B:TERM@1890

# Slurm names the job's GPUs in CUDA_VISIBLE_DEVICES, so the serve file lists none.
exec evalsweep worker --serve "$1" --exit-when-idle "${IDLE_SECONDS:-300}"
