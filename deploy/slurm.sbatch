#!/bin/sh
# Workers as a Slurm job: one pool on each node, with a worker for each CPU. It needs RQ_REDIS_URL, and cluster on PATH.
#SBATCH --job-name=cluster
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
# A worker's tables may take 1 GiB, unless `submit --memory` says otherwise.
#SBATCH --mem-per-cpu=2G
#SBATCH --time=2:00:00

: "${RQ_REDIS_URL:?set it to the URL of the server}"
# Some versions of srun don't take the number of CPUs over from sbatch.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    cluster worker -w "$SLURM_CPUS_PER_TASK" --idle-exit "${CLUSTER_IDLE_EXIT:-300}" "$@"
