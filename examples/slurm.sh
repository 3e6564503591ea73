#!/usr/bin/env bash
# sbatch examples/slurm.sh PLAN.yaml, with Stagewise's environment active. A requeued job resumes.
# The nodes get that environment, with any HF_TOKEN in it.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --requeue
#SBATCH --signal=B:TERM@120
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
address="$(hostname):6379"
head=$SLURMD_NODENAME # Slurm's name for this node, which need not be its host name

srun --overlap --nodes=1 --ntasks=1 --nodelist="$head" ray start --head --port=6379 --block &
head_step=$!
until ray health-check --address "$address" 2>/dev/null; do
    kill -0 "$head_step" 2>/dev/null || { echo "Ray's head did not start" >&2 && exit 1; }
    sleep 2
done
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --overlap --no-kill --nodes="$others" --ntasks="$others" --exclude="$head" \
        ray start --address "$address" --block &
fi

# A plan's `replicas` must fit the nodes that have joined. After five minutes, it starts with those.
timeout 300 python - "$address" "$SLURM_JOB_NUM_NODES" <<'END' || echo "Not all nodes have joined" >&2
import sys, time, ray
ray.init(sys.argv[1])
while len(ray.nodes()) < int(sys.argv[2]):
    time.sleep(1)
END
exec stagewise run "$1" --address "$address"
