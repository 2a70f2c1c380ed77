# shellcheck shell=bash
# Exports the variables that DeepSpeed's launcher sets and torchrun does not.
export LOCAL_SIZE=$MUSTER_RANKS_PER_HOST CROSS_RANK=$MUSTER_MACHINE_RANK
export CROSS_SIZE=$MUSTER_NUM_MACHINES
