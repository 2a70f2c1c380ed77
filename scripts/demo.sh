#!/usr/bin/env bash
# The demo. Run it through ./dev, which builds the programs.
set -euo pipefail
source scripts/install.sh

folder=$(mktemp -d)
export PATH=${MUSTER_PROGRAMS:-$PWD/build/bin}:$PATH MUSTER_CONFIG=$folder/config.yaml
trap 'ctl down 2>/dev/null; rm -rf "$folder"' EXIT

show() {
  echo "\$ $*"
  "$@"
}

step "Starting a cluster of two hosts on this machine"
show ctl up --local 2
show ctl hosts

step "Training on four ranks, which meet at the master's address"
show ctl run examples/demo/job.yaml

step "Again, but rank 2 fails and leaves the others stuck"
if show ctl run examples/demo/job.yaml -- --break-rank 2; then
  echo "That job should have failed." >&2
  exit 1
fi

step "What happened, afterwards"
show ctl jobs
show ctl logs --rank 2 --tail 3

step "Taking the cluster down"
show ctl down
