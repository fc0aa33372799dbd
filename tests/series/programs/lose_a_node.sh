#!/usr/bin/env bash
# Submit examples/job.sbatch, kill the node of rank 0 in the second run, and bring it back. It needs a Slurm of its own.
set -euo pipefail
job=$(NEXP=3 sbatch --parsable --ntasks-per-node=1 --output=said --open-mode=append examples/job.sbatch)
until grep -qs run_start out/result_1.txt; do sleep 0.02; done

# The steps' daemons die with their node. Were one left, the new slurmd would go on killing the steps of that job number.
dying=("$(cat "$(dirname "$SLURM_CONF")/n2.pid")")
for process in /proc/[0-9]*; do
  if grep -qsz "^SLURM_CONF=$SLURM_CONF$" "$process/environ" && grep -qsz '^SLURMD_NODENAME=n2$' "$process/environ"; then
    dying+=("${process#/proc/}")
    parent=$(ps -o ppid= "${process#/proc/}" | tr -d ' ') || continue
    if grep -qsx slurmstepd "/proc/$parent/comm"; then dying+=("$parent"); fi
  fi
done
kill -KILL "${dying[@]}" || true
rm -rf "$(dirname "$SLURM_CONF")"/spool/n2/*
scontrol update nodename=n2 state=down reason=dead

slurmd -D -N n2 >/dev/null 2>&1 &
trap "kill $!" EXIT
until squeue --noheader --jobs "$job" --states pending | grep -q .; do sleep 0.2; done
sleep 2 # a node refuses a job in the second in which it was revoked
scontrol update nodename=n2 state=resume
scontrol update "job=$job" StartTime=now
while squeue --noheader --jobs "$job" | grep -q .; do sleep 0.2; done
scontrol show job "$job"
