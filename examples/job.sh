#!/usr/bin/env bash
# One run of a job script, whose training code knows nothing of mlptools:
#   mlptools launch --runs 2 --out results --own-ranks -- examples/job.sh
# Add --mode slurm --nodes 2 --nproc 2, or start it inside sbatch, and the steps go through srun.
set -euo pipefail
export SEED=$MLPTOOLS_SEED

on_each_node() {
  if [ -n "${SLURM_JOB_ID:-}" ]; then srun -l --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 "$@"; else "$@"; fi
}

echo "Beginning a run with seed $SEED"
# A real script drops the page cache here, as root, and logs true.
on_each_node python -c 'from mlperf_logging import mllog; mllog.get_mllogger().event("cache_clear", False)'
on_each_node python "$(dirname "$0")/plain_mllog.py"
