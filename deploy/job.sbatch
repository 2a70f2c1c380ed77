#!/bin/bash
# Slurm schedules, and Muster supervises:  sbatch job.sbatch job.yaml
#SBATCH --nodes=2
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=1-00:00:00
# So long before the time limit, the ranks get their stop_signal. Leave room for stop_grace.
#SBATCH --signal=B:TERM@120

# A config of its own, so that several of these can run at once. Name it to use `ctl status` too.
export MUSTER_CONFIG=$PWD/muster-$SLURM_JOB_ID.yaml
folder=$(mktemp -d)
trap 'ctl down; rm -rf "$folder"' EXIT
ctl up --slurm --state-dir "$folder" || exit 125

# In the background, since bash runs no trap while a command is in the foreground.
ctl run --set "hosts=$SLURM_JOB_NUM_NODES" "$@" &
run=$!
trap 'kill -TERM $run' TERM
wait $run
# The trap cuts the first wait short. The second gives ctl's status in either case.
wait $run
