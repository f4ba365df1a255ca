#!/bin/bash
#SBATCH --nodes=4 --ntasks-per-node=1 --cpus-per-task=8 --time=4:00:00 --requeue --open-mode=append
# Usage: sbatch several-nodes.sbatch OPERATION [ARGUMENTS OF guild run]

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0  # or Ray would delay the job's end
export RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
port=$((20000 + SLURM_JOB_ID % 10000))  # another job's Ray may share a node
address=$(hostname):$port
# Ray would count all the CPUs and GPUs of a node, and not those that the job was granted.
node=(--block --num-cpus "$SLURM_CPUS_PER_TASK" --num-gpus "${SLURM_GPUS_ON_NODE:-0}")

trap 'kill $(jobs -p); wait' EXIT
ray start --head --port "$port" --include-dashboard=false "${node[@]}" >/dev/null &
others=$((SLURM_JOB_NUM_NODES - 1))
srun --nodes $others --ntasks $others --cpus-per-task "$SLURM_CPUS_PER_TASK" \
    --exclude "$SLURMD_NODENAME" ray start --address "$address" "${node[@]}" >/dev/null &

timeout 600 python - <<PYTHON || echo "Some nodes have not joined yet"
import time, ray
ray.init("$address", logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < $SLURM_JOB_NUM_NODES:
    time.sleep(1)
PYTHON

guild run -y "$@" -Fo address="$address"
status=$?
if [[ $status == 242 ]]; then  # the job's time ran out first
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
