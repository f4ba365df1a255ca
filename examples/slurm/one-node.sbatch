#!/bin/bash
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task=8 --time=4:00:00 --requeue --open-mode=append
# Usage: sbatch one-node.sbatch OPERATION [ARGUMENTS OF guild run]

guild run -y "$@"
status=$?
if [[ $status == 242 ]]; then  # the job's time ran out first
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
