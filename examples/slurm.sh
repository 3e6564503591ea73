#!/usr/bin/env bash
# sbatch examples/slurm.sh PLAN.yaml, with Stagewise's environment active. A requeued job resumes.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --requeue
#SBATCH --signal=B:TERM@120
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
head=$(hostname)
address="$head:6379"

srun --overlap --nodes=1 --ntasks=1 --nodelist="$head" ray start --head --port=6379 --block &
until ray health-check --address "$address" 2>/dev/null; do sleep 2; done
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --overlap --no-kill --nodes="$others" --ntasks="$others" --exclude="$head" \
        ray start --address "$address" --block &
fi

# The sweep starts on the head, and takes the other nodes as they join.
exec stagewise run "$1" --address "$address"
