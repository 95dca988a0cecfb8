#!/bin/sh
# serve.sh MODEL_FOLDER PORT [vLLM's flags]: the real server on loopback, with no forward pass.
model=$1 port=$2
shift 2
export VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 HF_HUB_OFFLINE=1 VLLM_HOST_IP=127.0.0.1 CUDA_VISIBLE_DEVICES=
export VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 VLLM_WORKER_MULTIPROC_METHOD=fork OMP_NUM_THREADS=1
exec vllm serve "$model" --host 127.0.0.1 --port "$port" --enforce-eager --max-model-len 8192 \
  --distributed-executor-backend hollow.executor.HollowExecutor "$@"
