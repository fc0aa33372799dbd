#!/usr/bin/env bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
# A whole result in one allocation, in the shape of submitters' run.sub. From the repository's root:
#   sbatch examples/job.sbatch
# If the job ends early, submit it again, and it does the runs that are missing.
set -euo pipefail
: "${NEXP:=10}" "${LOGDIR:=results}"
: "${CONTAINER:=}" # what starts a step in its container, such as "apptainer exec image.sif"
export CONTAINER

# The prolog: a monitor that is left to the job's end, and a host file that orders the ranks.
srun --overlap -l --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
  bash -c 'while :; do cat /proc/loadavg; sleep 10; done' >"monitor-$SLURM_JOB_ID.txt" &
export HOSTS=$PWD/hosts-$SLURM_JOB_ID.txt
scontrol show hostnames | tac | awk -v n="$SLURM_NTASKS_PER_NODE" '{ for (i = 0; i < n; i++) print }' >"$HOSTS"
MASTER_ADDR=$(sinfo --noheader --nodes="$(head -n 1 "$HOSTS")" --format=%o)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))

one_run() {
  export SEED=$MLPTOOLS_SEED
  echo "Beginning a run with seed $SEED"
  set +e
  SLURM_HOSTFILE=$HOSTS srun -l --overlap --kill-on-bad-exit=1 --distribution=arbitrary --ntasks="$(wc -l <"$HOSTS")" \
    $CONTAINER bash -c 'export RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS; exec python examples/attached.py'
  echo "RUNANDTIME_STOP $(date +%s)"
}
export -f one_run
mlptools launch --runs "$NEXP" --out "$LOGDIR" --own-ranks --clear-caches -- bash -c one_run
