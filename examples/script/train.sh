#!/bin/bash
# A launch script as people write them for one machine. Muster runs it unchanged on several, as one
# world. With PyTorch in your shell's environment:
#
#   ctl run --local examples/script/train.sh --set hosts=2 --set gpus=0 -- --steps 20
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../ddp"

export OMP_NUM_THREADS=1
WORKERS=${WORKERS:-2}

DISTRIBUTED_ARGS=(
  --nproc_per_node "$WORKERS"
  --nnodes "${NNODES:-1}"
  --node_rank "${NODE_RANK:-0}"
  --master_addr "${MASTER_ADDR:-localhost}"
  --master_port "${MASTER_PORT:-29500}"
)

echo "training on $(hostname)"
torchrun "${DISTRIBUTED_ARGS[@]}" train.py "$@"
echo "done"
