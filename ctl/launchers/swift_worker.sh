# shellcheck shell=bash
# Gives each of several workers the counts that swift reads.
export NNODES=$MUSTER_NUM_MACHINES NPROC_PER_NODE=$LOCAL_WORLD_SIZE
